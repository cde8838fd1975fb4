"""What the panel says of a provider and of the store, worked without a browser."""

import re
import sqlite3
import time
from contextlib import closing

import pytest

import oryxnb as ev
from oryxnb._store.disk import Reader
from oryxnb._sweep.index import MIN_CALLS
from tests.support import views
from tests.support.provider import asker
from tests.support.sweeps import ACCURACY, correct, numbers


def until(panel, pattern):
    """The panel's text, once it has this in it."""
    deadline = time.monotonic() + 60
    while not re.search(pattern, text := views.text(panel)):
        assert time.monotonic() < deadline, text
        time.sleep(0.05)
    return text


def ended(panel, label):
    """Press a button, and give the panel's text once its job is over."""
    views.press(panel, label)
    return until(panel, "Project root")


def set_price(item, price):
    with closing(sqlite3.connect("shop.db")) as db, db:
        db.execute("create table if not exists prices (item primary key, price)")
        db.execute("replace into prices values (?, ?)", (item, price))


@pytest.fixture
def quoting(provider):
    """Builds a sweep that reads a table, which no fingerprint can follow."""
    ask = asker(provider.url)

    def quote(item):
        with closing(sqlite3.connect("shop.db")) as db:
            (price,) = db.execute("select price from prices where item = ?", (item,)).fetchone()
        return ask(f"The {item} costs {price}.")

    items = ["lamp", "kettle", "<b>rug</b>"]
    for item in items:
        set_price(item, 10)
    cases = ev.load_cases([{"name": item, "item": item} for item in items], inputs="item")
    return lambda: ev.Sweep(quote, cases=cases)


def test_check_for_changes_sends_nothing_and_bills_the_changed_calls_alone(quoting, provider):
    panel = ev.widget(quoting())
    assert "Check for changes" not in views.buttons(panel)
    ended(panel, "Run 3 calls")
    assert "0 of 3 checked calls changed" in ended(panel, "Check for changes")

    set_price("<b>rug</b>", 12)
    told = ended(panel, "Check for changes")
    assert re.search(r"1 of 3 checked calls changed.*<b>rug</b> in default: .*costs 10.*costs 12", told)
    assert "Side by side" not in told  # The result is known to be stale.
    assert len(provider.requests) == 3

    panel = ev.widget(quoting())  # Running the cell again does not make it fresh.
    assert "3 calls stored" in ended(panel, "Run 1 call")
    assert len(provider.requests) == 4
    assert "The <b>rug</b> costs 12." in quoting().result.df["output"].tolist()
    assert "0 of 3 checked calls changed" in ended(panel, "Check for changes")


def test_calls_that_made_no_request_are_not_offered_a_check():
    panel = ev.widget(ev.Sweep(abs, cases=numbers(2)))
    ended(panel, "Run 2 calls")
    assert "Check for changes" not in views.buttons(panel)


def test_the_bill_says_where_requests_may_be_replayed(provider):
    ask, ending = asker(provider.url), ["."]
    sweep = ev.Sweep(lambda n: ask(n) + ending[0], cases=numbers(4))
    sweep.run(confirm=False)
    ending[0] = "!"
    panel = ev.widget(sweep)
    assert "are replayed from the store" in views.text(panel)
    assert "4 calls stored" in ended(panel, r"^Run 4 calls, about \$0.0018$")
    assert len(provider.requests) == 4


def test_live_spend_leaves_out_failed_attempts_and_calls_an_estimate_one():
    held = [True]

    def target(n):
        if n < 1:
            raise ValueError("no answer")
        while n == 5 and held:
            time.sleep(0.02)
        return n

    panel = ev.widget(ev.Sweep(target, cases=numbers(6), cost_per_call=0.1, ignore=["held"]))
    views.press(panel, "Run 6 calls")
    try:
        assert "1 error, an estimated $0.40 spent" in until(panel, "5 of 6 done")
    finally:
        held.clear()
    until(panel, "Retry 1 call")


def test_a_large_finished_sweep_is_shown_without_reading_its_calls_until_it_is_edited(monkeypatch):
    factor = [2]
    sweep = ev.Sweep(lambda n: n * factor[0], cases=numbers(MIN_CALLS), evaluators=[correct], metric=ACCURACY)
    sweep.run(confirm=False)
    scanned, scan = [], Reader.scan
    monkeypatch.setattr(Reader, "scan", lambda self, prefix: scanned.append(prefix) or scan(self, prefix))
    shown = views.text(ev.widget(sweep))
    assert "2,000 calls stored" in shown
    assert "100.0%" in shown
    assert not [prefix for prefix in scanned if prefix.startswith("call")]

    factor[0] = 3
    panel = ev.widget(sweep)
    assert "Run 2,000 calls, cost unknown" in views.buttons(panel)
    assert "100.0%" not in views.text(panel)
    assert [prefix for prefix in scanned if prefix.startswith("call")]
