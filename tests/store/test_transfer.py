"""Export, import and pruning, which all rest on the table of record kinds."""

import datetime as dt
import gzip
import json
import shutil
from pathlib import Path

import pytest
from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel
from pydantic_evals import Dataset, increment_eval_metric, set_eval_attribute
from pydantic_evals.evaluators import ConfusionMatrixEvaluator, LLMJudge

import oryxnb as ev
from oryxnb import checks
from oryxnb._store import keys, kinds, records
from tests.store.commands import edit_store, rows, store
from tests.support.data import CHECKOUT
from tests.support.provider import KEY, asker, model
from tests.support.sweeps import ACCURACY, correct, numbers


def double(n, slip):
    return 2 * n + (slip and n % 2)


def longer(inputs, first, second):
    return "first" if first > second else "second"


def doubling(folder=".oryxnb", cases=6, **options):
    options = {"evaluators": [correct, ev.prefer(longer)], "metric": ACCURACY, "slip": [0, 1]} | options
    return ev.Sweep(double, cases=numbers(cases), store=folder, **options)


@pytest.fixture
def exported():
    result = doubling().run(confirm=False)
    ev.sweep(str, cases=numbers(2), confirm=False)
    said = store("--export", "double", "double.oryx")
    assert "Exported 12 calls, 12 scores, 6 judgements and 1 run of double" in said
    assert "holds cases, evaluators' reasons and outputs" in said
    return result


def search(query: str) -> str:
    return "found"


async def agent(n):
    return (await Agent(TestModel(), tools=[search]).run(str(n))).output


def typed(n):
    set_eval_attribute("when", dt.date(2026, 1, 1))
    increment_eval_metric("searches", 1)
    return {"n": n, "picture": b"\x89PNG", "pair": (1, 2), "ratio": float("nan")}


def from_a_file(n):
    return Path("prompt.txt").read_text()


def every_kind_of_sweep(provider):
    """The target and options of each."""
    ask, judge = asker(provider.url), LLMJudge("Fine?", model=model(provider.url))
    halves = {"metric": "output", "cases": numbers(60), "side": [0, 1]}
    matrix = Dataset(name="d", cases=numbers(3), report_evaluators=[ConfusionMatrixEvaluator()])
    return {
        "agent": (agent, {"evaluators": [checks.tool_call("search"), checks.one_of_tools(["search"])]}),
        "agent with cases": (agent, {"evaluators": [lambda ctx: ctx.span_tree is not None and ctx.metadata["odd"]]}),
        "client": (ask, {"evaluators": [ev.when([checks.non_empty()], judge)], "repeats": 2}),
        "no text": (ask, {"record": False}),
        "pairs": (ask, {"evaluators": [ev.prefer(longer)], "model": ["gpt-4o", "gpt-4o-mini"]}),
        "types": (typed, {"evaluators": [lambda ctx: {"a b/é": 0.5, "label": "x"}]}),
        "errors": (lambda n: 1 // (n % 2), {"count_as_wrong": ZeroDivisionError, "evaluators": [correct]}),
        "files": (from_a_file, {"watch": "prompt.txt"}),
        "report": (str, {"cases": None, "dataset": matrix}),
        "promptfoo": (str, {"cases": [{"q": "a", "__expected": "contains: a"}]}),
        "race": (lambda n, side: bool(side), halves | {"race": True}),
        "early stop": (lambda n, side: bool(side), halves | {"stop_early": True}),
    }


def test_every_kind_of_sweep_is_imported_with_nothing_left_to_pay(provider):
    Path("prompt.txt").write_text("Be brief.")
    for name, (target, options) in every_kind_of_sweep(provider).items():
        ours, theirs = (
            ev.Sweep(target, **{"cases": numbers(3)} | options, name=name, store=f"{name}/{whose}")
            for whose in ("ours", "theirs")
        )
        result = ours.run(confirm=False)
        store("--export", name, "x.oryx", "--store", f"{name}/ours")
        store("--import", "x.oryx", "--store", f"{name}/theirs")
        plan = theirs.plan()
        assert (name, plan.new_calls, plan.new_scores, plan.new_judge_calls) == (name, 0, 0, 0)
        assert ev.load_run(result.run_id, store=f"{name}/theirs").df.to_csv() == result.df.to_csv()


def test_scores_of_tool_calls_that_were_read_from_requests_are_imported(provider):
    provider.answer = lambda request: {"name": "search", "arguments": {"query": "refunds"}}
    ev.sweep(asker(provider.url), cases=numbers(2), evaluators=[checks.tool_call("search")], name="a", confirm=False)
    store("--export", "a", "x.oryx")
    store("--import", "x.oryx", "--store", "theirs")
    assert any("+requests/" in key for key in rows("theirs"))


def test_an_agents_export_from_an_earlier_release_is_imported():
    assert "1 call, 1 score" in store("--import", CHECKOUT / "tests/fixtures/v2/agent.oryx")
    assert ev.load_run(ev.history("assistant")["run_id"][0]).df["tool_call.search"].tolist() == [True]


def test_every_kind_of_record_is_in_the_table():
    names = {value for name, value in vars(keys).items() if name.isupper() and str(value).isalpha()}
    assert names == set(kinds.KINDS)


def test_the_docs_list_every_kind_of_record():
    page = (CHECKOUT / "docs/formats.md").read_text("utf-8")
    assert [name for name in kinds.KINDS if f"| `{name}/<" not in page] == []


def test_a_colleague_who_imports_pays_for_nothing_and_a_second_import_changes_nothing(exported):
    assert "Imported 12 calls" in store("--import", "double.oryx", "--store", "theirs")
    first = rows("theirs")
    assert first.items() <= rows().items()
    result = doubling("theirs").run()
    assert (result.new_calls, result.run_id) == (0, exported.run_id)
    assert result.pairs.equals(exported.pairs)
    assert ev.load_run(exported.run_id, store="theirs").df.equals(exported.df)
    assert ev.history(store="theirs")["name"].tolist() == ["double"]
    assert "Nothing of double is new" in store("--import", "double.oryx", "--store", "theirs")
    assert rows("theirs") == first
    store("--export", "double", "again.oryx", "--store", "theirs")
    assert Path("again.oryx").read_bytes() == Path("double.oryx").read_bytes()


def test_an_import_merges_with_what_is_there_and_mends_a_damaged_record(exported):
    doubling("theirs", cases=8, slip=[0], evaluators=[correct]).run(confirm=False)
    before = rows("theirs")
    assert "its own answer to 6 imported calls" in store("--import", "double.oryx", "--store", "theirs")
    assert before.items() <= rows("theirs").items()
    assert doubling("theirs", cases=8).plan().new_calls == 2

    sound = rows()
    edit_store(["UPDATE Cache SET value = x'00' WHERE rowid = (SELECT min(rowid) FROM Cache WHERE key LIKE 'call/%')"])
    assert "leaves out 1 damaged record" in store("--export", "double", "less.oryx")
    assert "Imported 1 call of" in store("--import", "double.oryx")
    assert rows() == sound


def relined(edit):
    def damage(data):
        lines = [json.loads(line) for line in gzip.decompress(data).splitlines()]
        edit(lines, next(line for line in lines if line.get("key", "").startswith("call/")))
        return gzip.compress("\n".join(map(json.dumps, lines)).encode())

    return damage


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-20], "is damaged"),
        (lambda data: data[:400] + bytes([data[400] ^ 1]) + data[401:], "is damaged"),
        (lambda data: b"", "was not written by"),
        (lambda data: gzip.compress(b"name,question\n"), "was not written by"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (relined(lambda lines, call: lines.remove(call)), "records are missing"),
        (relined(lambda lines, call: lines[0].update(oryxnb_export=2)), "newer oryxnb"),
        (relined(lambda lines, call: call.update(key="novel/a")), "newer oryxnb"),
        (relined(lambda lines, call: call.update(key="call/a")), "not one that is exported"),
        (relined(lambda lines, call: call["body"].update(duration="long")), "'duration' is missing or of the wrong"),
        (relined(lambda lines, call: call["body"].update(output={"$": "pickle", "v": "x"})), "cannot be read"),
    ],
)
def test_a_damaged_or_newer_file_is_refused_before_anything_changes(damage, message):
    Path("a.oryx").write_bytes(damage((CHECKOUT / "tests/fixtures/v1/export.oryx").read_bytes()))
    assert message in store("--import", "a.oryx", code=2)
    assert not Path(".oryxnb").exists()


def test_a_file_that_unpacks_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("oryxnb._store.transfer.MAX_BYTES", 2**20)
    Path("a.oryx").write_bytes(gzip.compress(bytes(2**21)))
    assert "the limit" in store("--import", "a.oryx", code=2)


def test_an_export_replaces_no_other_file_and_names_a_misspelt_sweep(exported):
    Path("cases.csv").write_text("n\n1\n")
    assert "would be lost" in store("--export", "double", "cases.csv", code=2)
    assert "is a folder" in store("--export", "double", ".", code=2)
    assert "Did you mean 'double'" in store("--export", "dobule", "a.oryx", code=2)


def test_every_sweep_of_the_first_release_travels_whole():
    shutil.copytree(CHECKOUT / "tests/fixtures/released/project/store", "old")
    for name in ev.history(store="old")["name"].unique():
        store("--export", name, "a.oryx", "--store", "old")
        store("--import", "a.oryx")
    here, there = (dict(records.unpack(rows(folder).items())) for folder in (".oryxnb", "old"))
    assert here == there


def test_pruning_leaves_nothing_of_a_sweep_and_all_of_the_others():
    ev.sweep(str, cases=numbers(2), evaluators=[correct], confirm=False)
    others = rows()
    doubling().run(confirm=False)
    store("--prune", "double", "--yes")
    assert rows() == others


def test_requests_are_pruned_but_for_the_text_that_another_sweep_shares(provider):
    ask = asker(provider.url)

    def asking(name, ending, **options):
        return ev.Sweep(lambda n: ask("Be brief. " * 500 + ending * 2000), name=name, cases=numbers(2), **options)

    asking("kept", "a").run(confirm=False)
    others = rows()
    asking("pruned", "b").run(confirm=False)
    assert "holds cases, outputs and prompts" in store("--export", "pruned", "a.oryx")
    assert KEY.encode() not in gzip.decompress(Path("a.oryx").read_bytes())
    store("--prune", "pruned", "--yes")
    assert rows() == others
    store("--import", "a.oryx", "--store", "theirs")
    run_id = asking("pruned", "b", store="theirs").run().run_id
    assert "b" * 2000 in str(ev.load_run(run_id, store="theirs").transcript("c0"))
    assert len(provider.requests) == 4


def test_keep_spares_the_latest_versions_in_a_prune_and_in_an_export(exported):
    doubling(slip=[0, 2]).run(confirm=False)
    doubling(slip=[0, 2], version=2).run(confirm=False)
    assert "Exported 18 calls" in store("--export", "double", "a.oryx", "--keep", 1)
    assert "Removed 12 calls" in store("--prune", "double", "--keep", 1, "--yes")
    assert doubling(slip=[0, 2], version=2).run().new_calls == 0
    assert len(ev.history("double")) == 1
