import numpy as np
import pytest
from scipy import stats

from estkit.pipeline.scoring import intervals


@pytest.mark.parametrize(("hits", "count"), [(0, 5), (7, 10), (30, 30), (410, 500)])
def test_independent_rows_get_wilsons_interval(hits, count):
    found = intervals.of_share(np.arange(count) < hits, np.full(count, 3.0), np.arange(count))
    assert found == pytest.approx(tuple(stats.binomtest(hits, count).proportion_ci(0.95, "wilson")))


@pytest.mark.parametrize("hits", [40, 50])
def test_copies_do_not_narrow_it(hits):
    flags = np.arange(50) < hits
    found = intervals.of_share(flags.repeat(8), np.ones(400), np.arange(50).repeat(8))
    alone = stats.binomtest(hits, 50).proportion_ci(0.95, "wilson")
    assert found == pytest.approx(tuple(alone), abs=0.005)


def test_both_kinds_cover_the_truth_about_19_times_in_20():
    random, units = np.random.default_rng(0), np.arange(40).repeat(3)
    covered = []
    for _ in range(1000):
        values = 0.8 * random.normal(size=40)[units] + 0.6 * random.normal(size=120)
        weights = random.uniform(0.5, 2, 120)
        share = intervals.of_share(values < 1, weights, units)
        mean = intervals.of_mean(np.square(values), weights, units)
        covered.append([share.low < stats.norm.cdf(1) < share.high, mean.low < 1 < mean.high])
    assert np.mean(covered, 0) == pytest.approx([0.95, 0.95], abs=0.025)


def test_there_is_none_for_nothing():
    assert intervals.of_share(np.ones(3, bool), np.zeros(3), np.arange(3)) is None
    assert intervals.of_mean(np.ones(3), np.ones(3), np.zeros(3, int)) is None


@pytest.mark.parametrize("count", [2, 3, 4, 5, 6, 31, 1000, 9999])
def test_a_mean_gets_students_interval_on_its_logarithm(count):
    values = np.random.default_rng(count).uniform(1, 2, count)
    found = intervals.of_mean(values, np.ones(count), np.arange(count))
    quantile = np.log(found.high / values.mean()) * values.mean() / stats.sem(values)
    assert quantile == pytest.approx(stats.t.ppf(0.975, count - 1), rel=1e-9)
