import sqlite3
from contextlib import closing

import pytest

import oryxnb as ev
from tests.support.provider import PRICE, asker
from tests.support.sweeps import numbers


@pytest.fixture
def table(tmp_path):
    def execute(sql, *values):
        with closing(sqlite3.connect(tmp_path / "facts.db")) as db, db:
            return db.execute(sql, values).fetchone()

    execute("CREATE TABLE facts (n, fact, ending)")
    for n in range(3):
        execute("INSERT INTO facts VALUES (?, ?, '.')", n, f"Zürich has {n} lakes")
    return execute


@pytest.fixture
def sweep(provider, table):
    ask = asker(provider.url)

    def answer(n):
        query = ask(f"Rewrite: {n}")
        fact, ending = table("SELECT fact, ending FROM facts WHERE n = ?", n)
        return ask(f"{query}, given that {fact}") + ending

    sweep = ev.Sweep(answer, cases=numbers(3), ignore=["table"])
    sweep.run(confirm=False)
    provider.requests.clear()
    return sweep


def test_a_changed_row_is_found_with_nothing_sent_and_is_due_from_then_on(sweep, table, provider):
    assert str(sweep.verify()) == "0 of 3 checked calls changed. No model request was sent."
    table("UPDATE facts SET fact = 'Zürich has <b>no</b> lakes' WHERE n = 1")
    found = sweep.verify()
    assert (found.checked, found.unverifiable, found.changed) == (3, 0, [("default", "c1", 0)])
    assert found.reasons[0].startswith("request 2 differs in messages: was …")
    assert "Zürich has 1 lakes" in found.reasons[0]
    assert "Zürich has &lt;b&gt;no" in found._repr_html_()
    assert (provider.requests, sweep.plan().new_calls) == ([], 1)


def test_a_run_that_verifies_bills_the_changed_call_and_pays_for_its_changed_step(sweep, table, provider):
    table("UPDATE facts SET fact = 'it is dry' WHERE n = 1")
    with pytest.raises(ev.ConfirmationNeeded):
        sweep.run(verify=True)
    assert (sweep.plan().reasons, sweep.plan().cost) == (("default: what it sends changed",), pytest.approx(PRICE))
    assert provider.requests == []
    result = sweep.run(confirm=False, verify=True)
    assert (result.df["output"][1], result.new_calls) == ("Rewrite: 1, given that it is dry.", 1)
    assert (len(provider.requests), result.spent) == (1, pytest.approx(PRICE))
    assert (sweep.verify().changed, sweep.plan().new_calls) == ([], 0)


def test_another_output_or_an_exception_is_a_change_too(sweep, table, provider):
    table("UPDATE facts SET ending = '!' WHERE n = 0")
    table("DELETE FROM facts WHERE n = 2")
    output, raised = sweep.verify().reasons
    assert output.startswith("its output differs")
    assert output.endswith('lakes!"')
    assert raised.startswith("it raises TypeError")
    assert provider.requests == []


def test_code_that_catches_everything_still_sends_nothing(provider, table):
    ask = asker(provider.url, max_retries=3)

    def stubborn(n):
        for prompt in (table("SELECT fact FROM facts")[0], "a fallback"):
            try:
                return ask(prompt)
            except BaseException:
                continue
        return None

    sweep = ev.Sweep(stubborn, cases=numbers(1), ignore=["table"])
    sweep.run(confirm=False)
    table("UPDATE facts SET fact = 'new'")
    assert (len(sweep.verify().changed), len(provider.requests)) == (1, 1)


def test_a_call_with_no_recorded_reply_is_not_run(provider):
    calls, ask = [], asker(provider.url)

    def target(n):
        calls.append(n)
        return ask(n) if n else "from a rule"

    sweep = ev.Sweep(target, cases=numbers(2), record=False, ignore=["calls"])
    sweep.run(confirm=False)
    found = sweep.verify()
    assert (found.checked, found.unverifiable, len(calls)) == (0, 2, 2)
    assert set(found.why_unverifiable) == {"no model request of it is recorded", "record=False kept no reply"}
