import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from estkit.columns.statistics import mean_and_scale, tame_range

ORDINARY = {
    "normal": lambda random: random.normal(50, 10, 300),
    "skewed": lambda random: random.lognormal(0, 2, 300),
    "power law": lambda random: random.pareto(1, 300),
    "mostly zero": lambda random: random.lognormal(8, 1, 300) * (random.random(300) < 0.08),
    "nearly all zero": lambda random: np.append(np.zeros(300), [1, 2, 90_000]),
    "two groups": lambda random: random.normal(size=300) + 1e6 * (np.arange(300) < 60),
    "flag": lambda random: (random.random(300) < 0.3) * 1.0,
}


@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_columns_keep_their_mean_and_deviation(kind):
    for seed in range(20):
        values = ORDINARY[kind](np.random.default_rng(seed))
        assert mean_and_scale(values) == (values.mean(), values.std())


@pytest.mark.parametrize("kind", ["normal", "flag"])
@pytest.mark.parametrize("wild", [[999_999], [-9999, -9999], [9999, 1e30]])
def test_wild_values_do_not_count(kind, wild):
    values = ORDINARY[kind](np.random.default_rng(0))
    assert mean_and_scale(np.append(values, [np.nan, *wild])) == (values.mean(), values.std())


def test_a_wild_value_that_the_sample_missed_is_outside_its_range():
    low, high = tame_range(ORDINARY["normal"](np.random.default_rng(0)))
    assert -9999 < low < 0
    assert 100 < high < 9999


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(-(2.0**100), 2.0**100, width=32) | st.just(np.nan), max_size=80))
def test_few_values_are_ever_wild(values):
    values = np.array(values)
    low, high = tame_range(values)
    assert ((values < low) | (values > high)).sum() <= np.ceil(0.02 * len(values))
    assert mean_and_scale(values)[1] > 0
