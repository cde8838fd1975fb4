import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import oryxnb as ev
from tests.support.sweeps import ACCURACY, frame, passes


@pytest.mark.parametrize(
    ("hits", "count", "low", "high"),
    [(81, 263, 0.2552, 0.3663), (15, 148, 0.0614, 0.1615), (0, 20, 0, 0.1898), (1, 29, 0, 0.1863), (0, 12, 0, 0.2820)],
)
def test_a_rate_has_its_reference_interval(hits, count, low, high):
    found = ev.rate_ci(frame(a=passes(hits, count)), ACCURACY)
    assert found == pytest.approx((hits / count, low, high, count, count), abs=6e-4 if count == 12 else 6e-5)


@pytest.mark.parametrize(
    ("pairs", "wins", "losses", "low", "high"),
    [(161, 6, 16, -0.1195, -0.0032), (20, 3, 0, -0.0545, 0.3272), (12, 0, 0, -0.198, 0.198)],
)
def test_a_difference_has_its_reference_interval(pairs, wins, losses, low, high):
    df = frame(a=passes(wins, pairs), b=passes(losses, pairs)[::-1])
    found = ev.delta_ci(df, ACCURACY, "a", "b")
    assert found[:3] == pytest.approx(((wins - losses) / pairs, low, high), abs=6e-5)
    assert found.spans_zero == (low < 0 < high) == (found.p > 0.05)


def test_repeats_give_the_effective_sample_size_of_the_formula():
    repeats = [[True, True, False], [False, False, True], [True, True, True], [True, False], [True, True, False]]
    means, z = np.array([np.mean(each) for each in repeats]), stats.norm.ppf(0.975)
    p = means.mean()
    effective = min(5 * (5 * p * (1 - p) + 0.5) / (((means - p) ** 2).sum() + 0.5), 25 / (4 / 3 + 1 / 2))
    centre = (p * effective + z**2 / 2) / (effective + z**2)
    half = z * math.sqrt(centre * (1 - centre) / (effective + z**2))
    assert ev.rate_ci(frame(a=repeats), ACCURACY) == pytest.approx((p, centre - half, centre + half, 14, 5))


def test_means_use_students_t():
    a, b, metric = [3.2, 1.1, 4.5, 2.0, 9.9], [2.0, 1.0, 3.9, 2.2, 5.0], ev.Metric("time", "s", unit="s")
    even = [1.0, 2.5, 3.0, 3.5, 5.0]
    assert ev.rate_ci(frame("s", a=even), metric)[1:3] == pytest.approx(
        tuple(stats.ttest_1samp(even, 0).confidence_interval())
    )
    paired = stats.ttest_rel(a, b)
    assert ev.delta_ci(frame("s", a=a, b=b), metric, "a", "b")[1:4] == pytest.approx(
        (*paired.confidence_interval(), paired.pvalue)
    )


@pytest.mark.parametrize("values", [[3.0], [3.0] * 5, [0.0] * 5])
def test_one_case_or_no_variance_never_gives_a_point_for_an_interval(values):
    found = ev.rate_ci(frame("s", a=values), ev.Metric("time", "s", unit="s"))
    assert found.value < found.high
    assert found.low < found.value or found.low == 0


def test_cases_needed_and_the_noise_ceiling_follow_their_formulas():
    assert ev.cases_needed(0.1, 0.2) == math.ceil(7.849 * 0.2 / 0.01 + 2 / 0.1)
    assert ev.cases_needed(-0.1, 0.2, power=0.9) > ev.cases_needed(0.1, 0.2)
    assert (ev.noise_ceiling([-0.1, 0.1]), ev.noise_ceiling([-0.3])) == (0.1, 0.3)
    assert ev.noise_ceiling([0, 0.2], 1) == pytest.approx(0.1 + 0.1 / math.sqrt(2))
    for bad in (([],), ([math.nan],), ([0.1], -1)):
        with pytest.raises(ValueError, match="finite"):
            ev.noise_ceiling(*bad)


repeats = st.lists(st.booleans(), min_size=1, max_size=4)
two_arms = st.lists(st.tuples(repeats, repeats), min_size=1, max_size=25).map(
    lambda cases: frame(a=[a for a, _ in cases], b=[b for _, b in cases])
)


@given(two_arms)
def test_bounds_are_ordered_and_in_range(df):
    rate, delta = ev.rate_ci(df[df["arm"] == "a"], ACCURACY), ev.delta_ci(df, ACCURACY, "a", "b")
    assert 0 <= rate.low <= rate.value <= rate.high <= 1
    assert -1 <= delta.low <= delta.value <= delta.high <= 1
    assert 0 <= delta.p <= 1


@given(two_arms)
def test_swapping_arms_flips_the_sign(df):
    one, other = ev.delta_ci(df, ACCURACY, "a", "b"), ev.delta_ci(df, ACCURACY, "b", "a")
    assert one[:4] == pytest.approx((-other.value, -other.high, -other.low, other.p))


@given(two_arms, st.integers(0, 100))
def test_row_order_does_not_matter(df, seed):
    shuffled = df.sample(frac=1, random_state=seed)
    assert ev.delta_ci(shuffled, ACCURACY, "a", "b") == pytest.approx(ev.delta_ci(df, ACCURACY, "a", "b"))
    assert ev.rate_ci(shuffled, ACCURACY) == pytest.approx(ev.rate_ci(df, ACCURACY))


@given(two_arms)
def test_copying_the_repeats_adds_no_cases(df):
    doubled = pd.concat([df, df])
    assert ev.rate_ci(doubled, ACCURACY).n_clusters == ev.rate_ci(df, ACCURACY).n_clusters
    assert ev.delta_ci(doubled, ACCURACY, "a", "b") == pytest.approx(ev.delta_ci(df, ACCURACY, "a", "b"))
