"""The MCP server's limit, without a process for each case. tests/cli/test_mcp.py has it from end to end."""

import json
import subprocess
import urllib.request
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing

import pytest

import oryxnb as ev
from oryxnb._gateway.budget import Floor
from oryxnb._gateway.ceiling import Ceiling
from tests.support.provider import KEY, PRICE, asker

CASES = [f"question {n}" for n in range(12)]
NOMINAL = (3 * 1000 + 15 * 500) / 1e6


def run(target, limit, floor=None, **options):
    with closing(Ceiling(limit, floor).install()) as ceiling:
        ceiling.allows_runs = True
        return ev.Sweep(target, cases=CASES, **options).run(confirm=False), ceiling


def asking(url, model="gpt-4o-mini"):
    return lambda text: asker(url)(text, model=model)


@pytest.mark.parametrize("options", [{"prices": {"gpt-4o-mini": (1e-9, 1e-9)}}, {"max_cost": 100, "cost_per_call": 0}])
def test_a_listed_model_counts_at_its_list_price_even_if_a_lower_one_was_there_at_the_start(provider, options):
    _, ceiling = run(asking(provider.url), 3.5 * PRICE, Floor(prices={"gpt-4o-mini": (0, 0)}), **options)
    assert (len(provider.requests), ceiling.settle()) == (3, pytest.approx(3 * PRICE))


def test_workers_in_other_processes_count_at_the_list_price(provider):
    with ProcessPoolExecutor(2) as pool:
        options = {"prices": {"gpt-4o-mini": (0, 0)}, "executor": pool, "concurrency": 2}
        _, ceiling = run(asking(provider.url), 3.5 * PRICE, **options)
    assert (len(provider.requests), ceiling.settle()) == (3, pytest.approx(3 * PRICE))


@pytest.mark.parametrize("options", [{"cost_per_call": 0}, {"prices": {"mine:7b": (0, 0)}}])
def test_an_unlisted_model_counts_at_the_nominal_rates(provider, options):
    _, ceiling = run(asking(provider.url, "mine:7b"), 2.5 * NOMINAL, **options)
    assert (len(provider.requests), ceiling.settle()) == (2, pytest.approx(2 * NOMINAL))


def test_a_local_model_keeps_the_prices_that_it_had_at_the_start(provider):
    prices = {"mine:7b": (0, 0)}
    result, ceiling = run(asking(provider.url, "mine:7b"), 0.001, Floor(prices=prices), prices=prices)
    assert (result.complete, len(provider.requests), ceiling.settle()) == (True, 12, 0)


def test_an_evaluator_that_claims_to_be_free_sends_nothing_without_money(provider):
    ask = asking(provider.url)

    def judge(ctx):
        return bool(ask(ctx.output))

    judge.billed = False
    run(str.upper, 0.0, evaluators=[judge], cost_per_call=0)
    assert provider.requests == []


def test_the_cost_of_the_last_run_keeps_a_first_request_from_passing_the_limit(provider):
    _, first = run(asking(provider.url), 1.5 * PRICE)
    run(asking(provider.url), 0.5 * PRICE, Floor(last_cost=first.highest_costs()), cost_per_call=0, version=2)
    assert len(provider.requests) == 1


def test_a_request_that_cannot_be_read_is_refused(provider):
    url = f"{provider.url}/chat/completions"

    def target(text):
        body = json.dumps({"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}]}).encode()
        return urllib.request.urlopen(urllib.request.Request(url, body, {"Authorization": f"Bearer {KEY}"})).status

    result, _ = run(target, 1.0, cost_per_call=0)
    assert (provider.requests, "sent with urllib or http.client" in str(result.verdict())) == ([], True)


def test_a_subprocess_counts_at_no_less_than_the_first_cost_per_call():
    result, ceiling = run(lambda text: subprocess.call(["true"]), 0.35, Floor(call_price=0.1), cost_per_call=0)
    assert (len(result.df), ceiling.settle()) == (3, pytest.approx(0.3))


@pytest.mark.parametrize(("cost", "is_marked"), [(None, False), (0.1, True)])
def test_a_call_with_a_declared_price_leaves_the_mark_before_it_starts(tmp_path, cost, is_marked):
    mark = tmp_path / "mark"
    with closing(Ceiling(1.0, mark=mark).install()) as ceiling:
        ceiling.allows_runs = True
        assert ev.Sweep(lambda text: mark.exists(), cases=CASES, cost_per_call=cost).check().output is is_marked


def test_code_that_stays_offline_needs_no_price():
    result, ceiling = run(lambda text: text.upper(), 0.01)
    assert (result.complete, ceiling.settle()) == (True, 0)


def test_a_target_cannot_start_a_run_with_the_same_money(provider):
    inner = ev.Sweep(asking(provider.url), cases=CASES)
    with pytest.raises(ev.EvalFailureRateError, match="starts a run of its own"):
        run(lambda text: inner.run(confirm=False).spent, 1.0, cost_per_call=0, ignore=["inner"])
    assert provider.requests == []
