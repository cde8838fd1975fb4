"""Stored work is current only when that is proven: by reading its code, or by running it on its recorded replies."""

import json
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import closing
from importlib import metadata
from pathlib import Path
from textwrap import dedent

import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_evals import Dataset
from pydantic_evals.evaluators import ReportEvaluator
from pydantic_evals.reporting.analyses import ScalarResult

import oryxnb as ev
from oryxnb._fingerprint import libraries
from oryxnb._sweep import index
from tests.support.provider import KEY, PRICE, Meter, asker
from tests.support.sweeps import kinds, numbers
from tests.support.terminal import answering
from tests.support.views import buttons, press, text

GATE = {"metric": ev.Metric("dry", "is_dry", budget=0.01)}


def sql(statement, *values):
    with closing(sqlite3.connect("facts.db")) as db, db:
        return db.execute(statement, values).fetchone()


def fact(n):
    return sql("SELECT fact FROM facts WHERE n = ?", n)[0]


def set_fact(n, fact):
    sql("INSERT OR REPLACE INTO facts VALUES (?, ?)", n, fact)


def is_dry(ctx):
    return "dry" in ctx.output


class Shop:
    """An app of two model steps, with a database between them and a tool that writes."""

    def __init__(self, provider):
        self.provider, ask = provider, asker(provider.url)
        sql("CREATE TABLE facts (n PRIMARY KEY, fact)")
        sql("CREATE TABLE visits (n)")
        for n in range(60):
            set_fact(n, "it is dry")

        def answer(n, second="Given that"):
            sql("INSERT INTO visits VALUES (?)", n)
            return ask(f"{ask(f'Rewrite {n}')}. {second} {fact(n)}") + fact(n + 30)[-1]

        self.answer = answer

    def sweep(self, cases=4, **options):
        """A new one, as after a restart."""
        return ev.Sweep(self.answer, **{"cases": numbers(cases), "evaluators": [is_dry]} | GATE | options)

    def since(self):
        """How often the target has run and the model has been asked, since this was last called."""
        counts = sql("SELECT count(*) FROM visits")[0], len(self.provider.requests)
        sql("DELETE FROM visits")
        self.provider.requests.clear()
        return counts


@pytest.fixture
def new_shop(provider):
    return Shop(provider)


@pytest.fixture
def shop(new_shop):
    assert new_shop.sweep().run(confirm=False).unchecked == 0
    assert new_shop.since() == (4, 8)
    return new_shop


def test_looking_runs_nothing_and_the_result_is_unchecked(shop):
    sweep = shop.sweep()
    plan, result = sweep.plan(), sweep.result
    assert (plan.to_check, plan.new_calls, plan.cached_calls, plan.cost, plan.untracked) == (4, 0, 4, 0, ("sqlite3",))
    assert (result.unchecked, result.verdict().gate().code, "unchecked" in kinds(result)) == (4, 3, True)
    assert result.verdict().conclusion.startswith(f"Unchecked result of {time.strftime('%Y-', time.gmtime())}")
    assert sweep.run(verify=False).unchecked == sweep.run(confirm=False, verify=False).unchecked == 4
    with pytest.raises(ev.ConfirmationNeeded, match=r"4 checks, free.*verify=True"):
        sweep.run()
    assert shop.since() == (0, 0)


@pytest.mark.parametrize("how", [{"verify": True}, {"confirm": False}, {"verify": True, "confirm": False}])
def test_a_call_that_passes_runs_once_and_keeps_its_record(shop, how):
    before, result = shop.sweep().result, shop.sweep().run(**how)
    assert (shop.since(), result.unchecked, result.new_calls, result.verdict().gate().code) == ((4, 0), 0, 0, 0)
    assert result.df.equals(before.df)
    assert len(ev.history()) == 1


@pytest.mark.parametrize("verify", [None, True])
def test_an_approved_run_goes_live_from_the_request_that_differs(shop, verify):
    set_fact(1, "it is wet")
    result = shop.sweep().run(confirm=False, verify=verify)
    assert (shop.since(), result.spent) == ((4, 1), pytest.approx(PRICE))
    assert result.df["is_dry"].tolist() == [True, False, True, True]
    set_fact(1, "it is dry")
    assert (shop.sweep().run(verify=True).df["is_dry"].all(), shop.since()) == (True, (4, 0))


def test_what_a_check_finds_is_stored_with_its_true_price(shop):
    set_fact(1, "it is wet")
    set_fact(32, "another ending!")
    found = shop.sweep().verify()
    assert (found.changed, shop.since()) == ([("default", "c1", 0), ("default", "c2", 0)], (4, 0))
    assert shop.sweep().verify().held == 1
    sweep = shop.sweep(ignore=["sqlite3"])
    assert (sweep.plan().reasons, sweep.plan().cost) == (("default: what it sends changed",), pytest.approx(PRICE))
    assert (sweep.result.complete, sweep.result.df["output"].str[-1].tolist()) == (False, ["y", "!", "y"])


def test_a_yes_to_a_free_check_is_no_yes_to_what_it_finds(shop, monkeypatch):
    set_fact(1, "it is wet")
    answering(monkeypatch, "y", "n")
    with pytest.raises(ev.Declined):
        shop.sweep().run()
    assert shop.since() == (4, 0)
    set_fact(2, "it is wet")
    answering(monkeypatch, "y", "y")
    assert (shop.sweep().run().df["is_dry"].sum(), shop.since()) == (2, (5, 2))


def test_an_outage_during_a_check_loses_no_reply(shop):
    sql("ALTER TABLE facts RENAME TO away")
    assert shop.sweep().run(verify=True).df["error"].notna().all()
    sql("ALTER TABLE away RENAME TO facts")
    assert shop.sweep().plan().cost is not None
    assert (shop.sweep().run(confirm=False).df["is_dry"].all(), shop.since()) == (True, (8, 0))


def settled(panel):
    while "Stop" in buttons(panel):
        time.sleep(0.02)
    return text(panel)


def test_after_a_click_the_next_run_returns_that_result_once(shop):
    set_fact(1, "it is wet")
    panel = ev.widget(shop.sweep())
    assert "Unchecked result of" in text(panel)
    press(panel, "Check for changes")
    assert "1 of 4 checked calls changed" in settled(panel)
    press(panel, r"^Run 1 call, about \$0.00045")
    assert "Unchecked" not in settled(panel)
    assert (shop.sweep().run().unchecked, shop.since()) == (0, (5, 1))
    with pytest.raises(ev.ConfirmationNeeded):
        shop.sweep().run()
    press(panel, "Check for changes")
    settled(panel)
    set_fact(1, "it is dry")
    assert shop.sweep().run(verify=True).df["is_dry"].all()


def test_a_sweep_that_checked_calls_have_filled_is_unchecked_to_look_at(new_shop):
    new_shop.sweep(1).check()
    assert new_shop.sweep(1).result.unchecked == 1


def test_a_check_that_an_old_cache_answers_proves_nothing(new_shop):
    answers = {}

    def target(n):
        if n not in answers:
            answers[n] = new_shop.answer(n)
        return answers[n]

    sweep = ev.Sweep(target, cases=numbers(2))
    sweep.run(confirm=False)
    result = sweep.run(verify=True)
    assert (result.unchecked, "answered from answers" in str(result), sweep.verify().unverifiable) == (2, True, 2)
    answers.clear()
    assert sweep.run(verify=True).unchecked == 0


def test_calls_that_needed_no_model_are_due_at_no_price(new_shop):
    sweep = ev.Sweep(lambda n: new_shop.answer(n) if n % 2 else fact(n), cases=numbers(4))
    sweep.run(confirm=False)
    assert (sweep.plan().new_calls, sweep.plan().to_check, sweep.plan().cost) == (2, 2, 0)


@pytest.mark.parametrize("record", [True, False])
def test_calls_towards_an_incomplete_run_stand_until_it_is_complete(new_shop, record):
    shop = new_shop
    shop.sweep(6, record=record).check()
    shop.sweep(6, record=record).run(confirm=False, limit=3)
    plan = shop.sweep(6, record=record).plan()
    assert (plan.to_check, plan.new_calls + plan.cached_calls) == (0, 6)
    part = shop.sweep(6, record=record).plan(limit=3)
    assert part.to_check + part.new_calls == 3
    shop.sweep(6, record=record).run(confirm=False)
    assert shop.since() == (6, 12)
    plan = shop.sweep(6, record=record).plan()
    assert (plan.to_check, plan.new_calls) == ((6, 0) if record else (0, 6))


def test_a_stopped_test_never_rests_on_rows_that_have_changed(new_shop):
    options = {"arms": {"a": {"second": "dry"}, "b": {}}, "baseline": "a", "metric": "is_dry", "concurrency": 1}
    for n in range(30):
        set_fact(n, "it is wet")
    assert new_shop.sweep(30, stop_early=True, **options).run(confirm=False).facts.stop == "early"
    assert new_shop.sweep(30, stop_early=True, **options).run(verify=True).facts.stop == "early"
    for n in range(30):
        set_fact(n, "it is dry")
    result = new_shop.sweep(30, stop_early=True, **options).run(confirm=False)
    assert (len(result.df), result.df["is_dry"].all(), result.unchecked) == (60, True, 0)


def pipeline(provider, second="Answer: ", parse=str, **options):
    ask = asker(provider.url)

    def answer(n, side):
        return parse(ask(second + ask(f"Research {n} {side}", "gpt-4o")))

    return ev.Sweep(answer, **{"cases": numbers(10), "side": ["a", "b"]} | options)


@pytest.mark.parametrize("how", ["verify", "check"])
@pytest.mark.parametrize(("edit", "price"), [({"parse": str.upper}, 0), ({"second": "Reply: "}, 0.0006)])
def test_the_bill_counts_only_what_will_be_sent(provider, how, edit, price):
    meter = Meter(provider, lambda request: 0.02 if request["model"] == "gpt-4o" else 0.0006)
    pipeline(provider).run(confirm=False)
    meter.charges.clear()
    assert pipeline(provider, **edit).plan().cost == pytest.approx(20 * 0.0206)
    getattr(pipeline(provider, **edit), how)()
    assert meter.dollars == pytest.approx(price * (how == "check"))
    billed = pipeline(provider, **edit).plan().cost
    meter.charges.clear()
    pipeline(provider, **edit).run(confirm=False)
    assert billed == pytest.approx(meter.dollars) == pytest.approx(price * (19 if how == "check" else 20))


def test_new_cases_are_billed_in_full_beside_calls_that_replay(provider):
    pipeline(provider).run(confirm=False)
    (sweep := pipeline(provider, parse=str.upper, cases=numbers(12))).check()
    whole = sweep.result.df["cost"][0]
    assert sweep.plan().cost == pytest.approx(4 * whole)


def test_what_is_new_every_time_is_quoted_with_the_ways_out(provider):
    ask = asker(provider.url)
    sweep = ev.Sweep(lambda n: ask(f"{sqlite3.sqlite_version}, row {time.time_ns()}"), cases=numbers(2))
    told = [str(sweep.run(confirm=False)) for _ in range(3)]
    assert ["differed again" in each for each in told] == [False, False, True]
    for said in (told[-1], str(sweep.plan())):
        assert "request 1 differs in messages: was" in said
        assert "Make it stable, or give ignore=['sqlite3']" in said


def test_a_service_that_fully_read_code_calls_is_named_and_checked(provider):
    provider.pages["/v1/files/a/content"] = "dry"
    client, ask, host = openai.OpenAI(base_url=provider.url, api_key=KEY), asker(provider.url), provider.root[7:]

    def target(n):
        return ask(client.files.content("a").text)

    assert ev.Sweep(target, cases=numbers(2)).plan().untracked == ()
    ev.sweep(target, cases=numbers(2), confirm=False)
    assert f"It contacts {host}" in text(ev.widget(ev.Sweep(target, cases=numbers(2))))
    provider.pages["/v1/files/a/content"] = "wet"
    assert ev.Sweep(target, cases=numbers(2), ignore=["127.0.0.1"]).plan().to_check == 0
    assert ev.sweep(target, cases=numbers(2), confirm=False).df["output"].tolist() == ['"wet"'] * 2


def test_a_large_sweeps_index_never_stands_in_for_a_check(provider, monkeypatch):
    monkeypatch.setattr(index, "MIN_CALLS", 1)
    provider.pages["/v1/files/a/content"] = "dry"
    client, ask = openai.OpenAI(base_url=provider.url, api_key=KEY), asker(provider.url)
    sweep = ev.Sweep(lambda n: ask(client.files.content("a").text), cases=numbers(2))
    for how in ({"confirm": False}, {"verify": True}):
        sweep.run(**how)
        assert (sweep.plan().to_check, sweep.result.unchecked) == (2, 2)


def test_what_the_provider_holds_cannot_be_checked_and_is_due(provider):
    client = openai.OpenAI(base_url=provider.url, api_key=KEY)

    def target(n):
        return client.responses.create(
            model="m", input="?", tools=[{"type": "file_search", "vector_store_ids": ["v"]}]
        ).id

    ev.sweep(target, cases=numbers(1), confirm=False)
    assert ev.Sweep(target, cases=numbers(1)).plan().new_calls == 1
    assert ev.Sweep(target, cases=numbers(1), ignore=["vector_store_ids"]).plan().new_calls == 0


def test_a_connection_to_the_model_that_is_not_seen_is_never_checked(new_shop, provider):
    ask, port = asker(provider.url), provider.server_port

    def target(n):
        reply = ask(n)
        if fact(n) == "also ask directly":
            with socket.create_connection(("127.0.0.1", port)) as raw:
                body = json.dumps({"model": "m", "messages": []}).encode()
                raw.sendall(b"POST /v1/chat/completions HTTP/1.1\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))
                raw.recv(1)
        return reply

    sweep = ev.Sweep(target, cases=numbers(2))
    sweep.run(confirm=False)
    set_fact(0, "also ask directly")
    assert (sweep.verify().changed, len(provider.requests)) == ([("default", "c0", 0)], 2)
    assert sweep.run(confirm=False).df["cost"].isna().tolist() == [True, False]
    assert (sweep.plan().new_calls, sweep.verify().checked, len(provider.requests)) == (2, 0, 3)


def test_an_upgraded_library_causes_one_check_where_there_is_a_record(provider, monkeypatch):
    ask = asker(provider.url)
    recorded, other = (ev.Sweep(ask, cases=numbers(2), record=keep, version=keep) for keep in (True, False))
    for sweep in (recorded, other):
        sweep.run(confirm=False)
    installed = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: "99" if name == "openai" else installed(name))
    monkeypatch.setattr(libraries, "_release", libraries._release.__wrapped__)
    assert (recorded.plan().to_check, other.plan().is_empty) == (2, True)
    recorded.run(verify=True)
    assert (recorded.plan().is_empty, len(provider.requests)) == (True, 4)


def test_a_free_evaluator_that_is_not_fully_read_just_runs_again(new_shop):
    def known(ctx):
        return fact(ctx.inputs)

    sweep = ev.Sweep(str, cases=numbers(2), evaluators=[known])
    sweep.run(confirm=False)
    assert (sweep.result.unchecked, sweep.run().unchecked, len(ev.history())) == (2, 0, 1)
    set_fact(0, "new")
    assert sweep.run().df["known"].tolist() == ["new", "it is dry"]


def test_a_judge_is_checked_once_for_equal_outputs_and_also_after_an_edit_to_the_target(new_shop, provider):
    ask = asker(provider.url)

    def judge(ctx):
        return ask(f"{ctx.output} by the rule that {fact(0)}")

    def sweep(target):
        return ev.Sweep(target, cases=numbers(2), evaluators=[judge], side=["a", "b"], name="echo")

    first = sweep(lambda n, side: n)
    first.run(confirm=False)
    assert (first.plan().to_check, first.verify().scores_checked, len(provider.requests)) == (4, 2, 2)
    set_fact(0, "it is wet")
    result = sweep(lambda n, side: n + 0).run(confirm=False)
    assert (result.df["judge"].str.endswith("wet").all(), len(provider.requests)) == (True, 4)
    assert first.run(verify=True).df["judge"].str.endswith("wet").all()


class Length(ReportEvaluator):
    def evaluate(self, ctx):
        return ScalarResult(title="length", value=len(fact(0)))


def test_a_sweep_that_may_stop_early_gets_to_a_report_evaluator_that_is_not_fully_read(new_shop):
    options = {"dataset": Dataset(name="d", cases=numbers(3), report_evaluators=[Length()]), "stop_early": True}
    sweep = ev.Sweep(lambda n, side: side, evaluators=[is_dry], metric="is_dry", side=["a", "b"], **options)
    sweep.run(confirm=False)
    set_fact(0, "wet")
    assert sweep.run().facts.analyses[0].analysis["value"] == 3


def test_judges_of_pairs_and_report_evaluators_follow_the_same_rule(new_shop, provider):
    ask = asker(provider.url)

    def better(inputs, first, second):
        return "first" if ask(fact(0))[-1] == first else "second"

    dataset = Dataset(name="d", cases=numbers(1), report_evaluators=[Length()])
    sweep = ev.Sweep(lambda n, side: side, dataset=dataset, evaluators=[ev.prefer(better)], side=["y", "t"])
    before = sweep.run(confirm=False)
    assert (sweep.result.unchecked, sweep.run(verify=True).unchecked, len(provider.requests)) == (2, 0, 2)
    set_fact(0, "it is so wet")
    with pytest.raises(ev.ConfirmationNeeded, match="2 judge calls"):
        sweep.run(verify=True)
    after = sweep.run(confirm=False)
    assert {before.pairs["score"][0], after.pairs["score"][0]} == {0, 1}
    assert after.facts.analyses[0].analysis["value"] == 12


def test_an_app_that_is_installed_as_a_package_is_checked(provider, project):
    (app := project / "site-packages" / "installed_app.py").parent.mkdir()
    Path("evals.py").write_text(
        dedent(f"""
        import sys; sys.path.append({str(app.parent)!r})
        import oryxnb as ev, installed_app
        def is_dry(ctx): return "dry" in ctx.output
        metric = ev.Metric("dry", "is_dry", budget=0.5)
        sweep = ev.Sweep(installed_app.answer, cases=list("abcdefgh"), evaluators=[is_dry], metric=metric)
        """)
    )

    def gate(weather, *flags):
        app.write_text(
            f"from openai import OpenAI\nclient = OpenAI(base_url={provider.url!r}, api_key={KEY!r})\n"
            f"def answer(x): return client.responses.create(model='gpt-4o', input=x + {weather!r}).output_text"
        )
        command = [sys.executable, "-B", "-m", "oryxnb", "run", "evals.py", "--gate", *flags]
        return subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL).returncode, len(provider.requests)

    assert [gate("dry", "--yes"), gate("dry", "--dry-run"), gate("dry", "--verify")] == [(0, 8), (3, 8), (0, 8)]
    assert gate("wet", "--yes") == (1, 16)


EDITS = st.tuples(st.sampled_from(["code", "file", "database", "service", "rubric"]), st.sampled_from("xyz"))


@settings(max_examples=12)
@given(steps=st.lists(st.one_of(EDITS, st.sampled_from(["run", "verify", "look"])), min_size=3, max_size=9))
def test_after_any_edits_a_run_gives_what_an_empty_store_gives(provider, steps):
    ask, url, words = asker(provider.url), provider.root, {"code": "x"}

    def write(where, word):
        words[where] = word
        Path("prompt.txt").write_text(words.get("file", "x"))
        sql("CREATE TABLE IF NOT EXISTS facts (n PRIMARY KEY, fact)")
        set_fact(0, words.get("database", "x"))
        set_fact(1, words.get("rubric", "x"))
        provider.pages["/search"] = words.get("service", "x")

    def sweep(store):
        code = words["code"]

        def target(n, side):
            first = ask(f"{n} {Path('prompt.txt').read_text() if side == 'a' else code}")
            if n == 0:
                return ask(first + fact(0))
            with urllib.request.urlopen(f"{url}/search") as page:
                return first + page.read().decode()

        def judge(ctx):
            return ask(ctx.output[-2:] + fact(1))

        return ev.Sweep(target, cases=numbers(2), evaluators=[judge], side=["a", "b"], store=store)

    write("code", "x")
    store = tempfile.mkdtemp(dir=".")
    for step in ["run", *steps, "run"]:
        if step == "run":
            kept, fresh = (sweep(each).run(confirm=False) for each in (store, tempfile.mkdtemp(dir=".")))
            assert kept.df[["output", "judge"]].equals(fresh.df[["output", "judge"]])
            assert kept.unchecked == 0
        elif isinstance(step, tuple):
            write(*step)
        else:
            sent = len(provider.requests)
            sweep(store).verify() if step == "verify" else str(sweep(store))
            assert len(provider.requests) == sent


def test_the_bill_does_not_blame_a_file_whose_edit_has_been_run(provider):
    Shop(provider)
    ask = asker(provider.url)
    sweep = ev.Sweep(lambda n: ask(Path("prompt.txt").read_text() + fact(n)), cases=numbers(1))
    for prompt in ("First: ", "The second: "):
        Path("prompt.txt").write_text(prompt)
        sweep.run(confirm=False)
    set_fact(0, "it is wet")
    assert len(sweep.verify().changed) == 1
    assert sweep.plan().reasons == ("default: what it sends changed",)
