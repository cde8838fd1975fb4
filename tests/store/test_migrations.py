"""Old keys and shapes are worked out for a store that holds old work, and for no other."""

import importlib
import shutil
import sys

import pytest

import oryxnb as ev
from oryxnb._fingerprint import Fingerprint
from oryxnb._store import records
from oryxnb._store.migrations import v26_12_29
from oryxnb._store.writer import write
from tests.store.commands import store
from tests.support.data import CHECKOUT
from tests.support.provider import asker
from tests.support.sweeps import correct, edited, numbers


@pytest.fixture
def old_digests(monkeypatch):
    """The kind of each old digest that is computed: of "code", or of a "request"."""
    computed = []

    def note(kind, owner, name):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args: computed.append(kind) or function(*args))

    note("code", Fingerprint, "digest_under")
    note("request", v26_12_29, "digest_of")
    return computed


@pytest.fixture
def apps(project, provider, monkeypatch):
    """The sweeps of a store that oryxnb 26.12.29 wrote, which is in the folder `store`."""
    shutil.copytree(CHECKOUT / "tests/fixtures/v2/apps", project, dirs_exist_ok=True)
    monkeypatch.syspath_prepend(project)
    (module := importlib.import_module("stored_apps")).connect(provider.root)
    yield module
    del sys.modules["stored_apps"]


def test_a_new_store_computes_no_old_digest(provider, old_digests):
    ask = asker(provider.url)

    def first(inputs, first, second):
        return "first"

    def run(word):
        evaluators = [correct, ev.prefer(first)]
        ev.sweep(
            lambda n, side: ask(f"{word} {n}") + side,
            cases=numbers(2),
            evaluators=evaluators,
            side=["a", "b"],
            confirm=False,
        )

    for word in ("one", "one", "two"):
        run(word)
    assert (len(provider.requests), old_digests) == (8, [])


def test_an_old_export_is_found_in_a_store_that_began_new(apps, provider, old_digests):
    ev.sweep(str, cases=numbers(2), confirm=False)
    assert (apps.SWEEPS["watched"]().plan().new_calls, old_digests) == (2, [])
    store("--export", "watched", "old.oryx", "--store", "store")
    store("--import", "old.oryx")
    assert apps.SWEEPS["watched"]().plan().is_empty
    apps.SWEEPS["watched"](lambda inputs, tone: apps.plain(inputs, tone).upper()).run(confirm=False)
    assert (provider.requests, set(old_digests)) == ([], {"code", "request"})


def test_an_old_store_needs_no_old_key_once_all_its_work_is_claimed(apps, old_digests):
    store("--export", "watched", "old.oryx", "--store", "store")
    store("--import", "old.oryx")
    apps.SWEEPS["watched"]().plan()
    old_digests.clear()
    assert ev.Sweep(edited(str), cases=numbers(2)).plan().new_calls == 2
    assert (apps.SWEEPS["watched"]().plan().is_empty, old_digests) == (True, [])


@pytest.mark.parametrize(("fields", "name"), [({"unseen": ["load"]}, "load"), ({"held_too_many": True}, "a cache")])
def test_an_old_call_that_used_a_cache_of_unknown_content_is_not_taken_as_current(project, fields, name):
    sweep = ev.Sweep(lambda n: 2 * n, cases=numbers(1))
    sweep.run(confirm=False)
    assert sweep.plan().untracked == ()
    with records.reading(project / ".oryxnb") as reader:
        (call,) = records.read(reader, "call/")
    write(project / ".oryxnb", [records.pack(call.key, call.body | fields)])
    assert sweep.plan().untracked == (f"the many files that {name} keeps",)
