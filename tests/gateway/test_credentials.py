"""Credentials in a request's body are kept nowhere, and the request still replays."""

import gzip
import subprocess
import sys
import threading

import anthropic
import pytest
from pydantic_evals import Case

import oryxnb as ev
from oryxnb._core import redaction
from tests.store.commands import store
from tests.support.data import CHECKOUT
from tests.support.provider import KEY, asker
from tests.support.sweeps import numbers


def everything(project, result):
    """All that is stored, exported and shown of a result."""
    store("--export", result.name, "all.oryx")
    result.report("report.html", outputs=True), result.to_csv(), result.side_by_side("outputs.md")
    files = [file.read_bytes() for file in project.rglob("*") if file.is_file() and file.suffix != ".py"]
    shown = [result, result.transcript("c0"), result.transcript("c0")._repr_html_(), result.df.to_json()]
    return b"".join([*files, gzip.decompress((project / "all.oryx").read_bytes()), str(list(map(str, shown))).encode()])


@pytest.mark.parametrize(
    ("secret", "text"),
    [
        ("tr0ub4dor&3!x", "The password is {}."),
        ("Pg5ecretPw91", "Query postgresql://app:{}@db.internal:5432/shop now."),
        ("pgSecr3t77", "Connect with {}."),
        ("letmein", "Query mysql://root:{}@db/shop now."),
        ("AKIAJ7Q2M4X9ZK3WB8TD", "Use this key:\n{}"),
        ("ASIAJ7Q2M4X9ZK3WB8TE", "Use {} for S3."),
    ],
)
def test_a_credential_that_the_model_repeats_is_kept_nowhere_and_replays(provider, project, monkeypatch, secret, text):
    monkeypatch.setenv("SHOP_PASSWORD", "tr0ub4dor&3!x")
    monkeypatch.setenv("PGPASSWORD", "pgSecr3t77")
    ask, prompt = asker(provider.url), text.format(secret)

    def whole(ctx):
        return "[hidden]" not in ctx.output

    options = {"cases": numbers(2), "evaluators": [whole], "name": "app"}
    sweep = ev.Sweep(lambda n: ask(prompt), **options)
    result = sweep.run(confirm=False)
    assert (result.df["whole"].all(), secret.encode() in everything(project, result)) == (True, False)
    assert (sweep.plan().new_calls, sweep.verify().checked, sweep.verify().changed) == (0, 2, [])
    edited = ev.sweep(lambda n: ask(prompt).strip(), confirm=False, **options)
    assert (edited.df["whole"].all(), len(provider.requests)) == (True, 2)


def test_an_mcp_token_and_a_plain_word_for_a_password_are_not_stored(provider, project, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "swordfish")
    client, token = anthropic.Anthropic(base_url=provider.root, api_key=KEY), "mcp-7f3k9q2m5x8w"
    provider.answer = lambda request: "Done"

    def target(n):
        server = {"type": "url", "name": "shop", "url": "https://shop.invalid", "authorization_token": token}
        said = [{"role": "user", "content": "Log in with swordfish, and list the swordfishes."}]
        return client.beta.messages.create(
            model="claude-sonnet-4-5", max_tokens=9, messages=said, mcp_servers=[server]
        ).id

    result = ev.sweep(target, cases=numbers(1), confirm=False)
    assert token.encode() not in everything(project, result)
    assert result.transcript("c0").steps[0].messages[0].text == "Log in with [hidden], and list the swordfishes."


def test_a_key_that_is_a_cases_data_stays_in_the_output(provider):
    fake = "AKIAFAKE0123456789XY"
    result = ev.sweep(asker(provider.url), cases=[Case(name="a", inputs=fake)], confirm=False)
    assert result.df["output"][0] == fake


def test_a_new_process_scores_and_replays_the_true_text(provider):
    script = f"""
import sys; sys.path.append({str(CHECKOUT)!r})
import oryxnb as ev
from tests.support.provider import asker
ask, URL = asker({provider.url!r}), "postgresql://app:N3wPr0cessPw@db/shop"
def whole(ctx): return ctx.output == URL
rescore, version = sys.argv[1] == "rescore", sys.argv[1] == "edit"
options = dict(cases=["a"], arms={{"a": {{"v": version}}}}, evaluators=[whole], rescore=rescore)
result = ev.sweep(lambda n, v: ask(URL), confirm=False, **options)
print(result.df["whole"][0], result.df["output"][0])
"""
    for step in ("first", "rescore", "edit"):
        done = subprocess.run([sys.executable, "-c", script, step], capture_output=True, text=True, check=False)
        assert done.stdout == "True postgresql://app:[hidden]@db/shop\n", done.stderr
    assert len(provider.requests) == 1


def test_keys_that_threads_learn_at_once_are_all_kept(monkeypatch):
    monkeypatch.setattr(redaction, "_registry", redaction._SecretRegistry())
    keys = [[f"sk-thread{thread}key{n:04}abcdefgh" for n in range(150)] for thread in range(4)]
    threads = [threading.Thread(target=lambda own=own: list(map(redaction.learn, own))) for own in keys]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        [thread.start() for thread in threads], [thread.join() for thread in threads]
    finally:
        sys.setswitchinterval(interval)
    assert {redaction.redact_known(key) for own in keys for key in own} == {"[hidden]"}
