"""`count_as_wrong`, and the count of earlier errors where it is not given."""

import json

import pytest

import oryxnb as ev
from tests.support.provider import asker
from tests.support.sweeps import ACCURACY, correct, numbers

TRIES = {}


@pytest.fixture(autouse=True)
def _no_tries_yet():
    TRIES.clear()


def parsed(n):
    """Breaks the format on every third case, the first time."""
    TRIES[n] = TRIES.get(n, 0) + 1
    return json.loads("Sure!" if n % 3 == 0 and TRIES[n] == 1 else str(2 * n))


def sweep(target=parsed, **options):
    return ev.Sweep(target, cases=numbers(30), evaluators=[correct], metric=ACCURACY, ignore=["TRIES"], **options)


def test_a_bad_reply_is_a_wrong_answer_that_is_never_retried():
    counted = sweep(count_as_wrong=ValueError)
    result = counted.run(confirm=False)
    assert result.best().value == pytest.approx(20 / 30)
    assert result.df["error"].isna().all()
    assert result.df["bad_reply"].dropna().str.startswith("JSONDecodeError").tolist() == [True] * 10
    assert counted.plan().new_calls == counted.plan().new_scores == 0
    assert counted.run(confirm=False).new_calls == 0
    assert ev.load_run(result.run_id).best().value == pytest.approx(20 / 30)


def test_without_it_a_retry_is_counted_and_adding_it_later_finds_the_first_answers():
    plain = sweep(max_failure_rate=1)
    assert plain.run(confirm=False).df["earlier_errors"].sum() == 0
    retried = plain.run(confirm=False)
    assert retried.df["earlier_errors"].tolist() == [int(n % 3 == 0) for n in range(30)]
    assert plain.result.df["earlier_errors"].sum() == ev.load_run(retried.run_id).df["earlier_errors"].sum() == 10
    assert sweep(count_as_wrong=[json.JSONDecodeError]).run().best().value == pytest.approx(20 / 30)


def test_a_providers_error_is_neither_wrong_nor_counted():
    def outage(n):
        TRIES[n] = TRIES.get(n, 0) + 1
        if n == 4 and TRIES[n] == 1:
            raise ConnectionError("down")
        return 2 * n

    counted = sweep(outage, count_as_wrong=Exception, retries=0)
    assert counted.run(confirm=False).df["error"].notna().sum() == 1
    result = counted.run(confirm=False)
    assert (result.best().value, result.df["earlier_errors"].sum()) == (1, 0)


def test_it_takes_exception_types():
    with pytest.raises(ev.ArgumentError, match="exception types"):
        sweep(count_as_wrong="ValueError")


def test_a_users_column_keeps_its_name():
    def earlier_errors(ctx):
        return 7

    result = ev.sweep(str, cases=numbers(2), evaluators=[earlier_errors], confirm=False)
    assert result.df["earlier_errors"].tolist() == [7, 7]
    assert result.df[result.facts.added["earlier_errors"]].tolist() == [0, 0]


def test_one_output_that_cannot_be_stored_fails_only_its_row():
    def odd(n):
        return object() if n == 1 else 2 * n

    df = sweep(odd).run(confirm=False).df.set_index("case_name")
    assert df["error"].notna().sum() == 1
    assert "cannot be stored" in df["error"]["c1"]


def test_a_request_that_the_provider_rejects_is_never_a_wrong_answer(provider):
    provider.answer = lambda request: (404, {}, {"error": {"code": "model_not_found", "message": "No such model."}})
    rejected = ev.Sweep(asker(provider.url), cases=numbers(2), count_as_wrong=Exception, max_failure_rate=1)
    assert rejected.run(confirm=False).df["error"].notna().all()
    provider.answer = lambda request: "Here."
    assert rejected.run(confirm=False).df["output"].tolist() == ["Here."] * 2


@pytest.mark.parametrize(("error", "is_named"), [(ValueError, True), (NameError, False)])
def test_a_run_that_stops_on_unparsable_replies_names_the_option(error, is_named):
    def parse(inputs):
        raise error("bad")

    with pytest.raises(ev.EvalFailureRateError) as raised:
        ev.sweep(parse, cases=[{"n": n} for n in range(12)], confirm=False)
    assert ("count_as_wrong=" in str(raised.value)) == is_named
