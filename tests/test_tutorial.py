"""The tutorial, followed step by step in a kernel: what it quotes is what the reader sees."""

import re

from oryxnb._demo.triage import copy_to
from tests.support.data import CHECKOUT
from tests.support.kernel import kernel
from tests.support.provider import KEY
from tests.test_docs import examples

TUTORIAL = CHECKOUT / "docs/tutorial.md"
# What the buttons do.
CHECK, RUN = "sweep.check(); print(sweep.plan())", "print(sweep.plan(), sweep.run(confirm=False))"
CONFIRM = "print(sweep.run_holdout(confirm=False))"


def words(text):
    return " ".join(text.split())


def edited(cell, diff):
    old, new = ("".join(line[1:] for line in diff.splitlines(keepends=True) if line[0] == sign) for sign in "-+")
    assert old in cell
    return cell.replace(old, new)


def test_the_reader_sees_what_the_tutorial_quotes(project, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    target, cases, sweep, failures, report, own_app = examples(TUTORIAL)
    text = TUTORIAL.read_text("utf-8")
    first_edit, second_edit = re.findall(r"(?ms)^```diff\n(.*?)^```", text)
    lower = edited(target, first_edit)
    more_examples = edited(lower, second_edit)
    folder = copy_to(project / "oryxnb-demo").parent
    steps = [target, "stand_in.LATENCY_S = 0", cases, sweep, CHECK, RUN, failures, "print(_.to_string())"]
    steps += [lower, sweep, RUN, more_examples, sweep, RUN, CONFIRM, report]
    with kernel(folder) as running:
        seen = words(" ".join(map(running.run, steps)))
        run_all = [more_examples, cases, sweep, failures, report]
        assert running.run("\n".join([*run_all, "print(sweep.plan().new_calls)"])) == "0"
        assert provider.requests == []
        running.run(own_app)
        assert running.run("print(sweep.run(confirm=False).summary()['n'].tolist())") == "[2, 2]"

    quotes = [re.sub(r"(?m)^> ", "", quote) for quote in re.findall(r"(?m)(?:^> .*\n)+", text)]
    quotes += re.findall(r"(?ms)^```text\n(.*?)^```", text)
    assert len(quotes) == 7
    assert [quote for quote in quotes if words(quote) not in seen] == []
    assert all(told in seen for told in ("triage changed", "this run: 288 calls, $0.00."))
    assert "v2 is better than prod" in words(re.sub("<[^>]+>", "", (folder / "triage.html").read_text("utf-8")))
