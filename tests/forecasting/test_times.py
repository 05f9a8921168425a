"""Steps and seasons are found from the times, and windows are cut where they belong."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from estkit.columns.series import steps
from estkit.columns.series.steps import Forecast, Step
from estkit.columns.series.windows import VALUES
from estkit.pipeline.feed import windows

quick = settings(max_examples=100)

# pandas' name for a frequency, and its step and season.
FREQUENCIES = {
    "min": ("1 minute", 1440),
    "15min": ("15 minutes", 96),
    "h": ("1 hour", 24),
    "D": ("1 day", 7),
    "B": ("1 business day", 5),
    "W-WED": ("1 week", 52),
    "2W": ("2 weeks", 26),
    "MS": ("1 month", 12),
    "ME": ("1 month (month ends)", 12),
    "QS": ("1 quarter", 4),
    "QE": ("1 quarter (month ends)", 4),
    "YS": ("1 year", 1),
    "YE": ("1 year (month ends)", 1),
}


def minutes(dates):
    return dates.to_numpy().astype("datetime64[m]").astype(np.int64)


def found_step(times, are_dates=True, given=None):
    both = np.stack([times, times], 1)
    return steps.find_step(both[:-1], both[1:], are_dates, given)


@quick
@given(st.sampled_from(list(FREQUENCIES)), st.integers(-60_000, 60_000), st.integers(0, 99))
def test_the_step_is_found_despite_gaps_and_goes_on_as_pandas_does(frequency, day, seed):
    start = pd.Timestamp("1970-01-01") + pd.Timedelta(days=day)
    times = minutes(pd.date_range(start, periods=70, freq=frequency))
    kept = np.flatnonzero(np.random.default_rng(seed).random(60) > 0.2)
    step = found_step(times[kept])
    assert (str(step), steps.calendar_season(step, 5000)) == FREQUENCIES[frequency]
    assert step.fits(times[59], times).all()
    np.testing.assert_array_equal(step.between(times[59], times), np.arange(70) - 59)
    np.testing.assert_array_equal(step.after(times[59], np.arange(1, 11)), times[60:])


def test_months_are_those_of_numpy():
    days = np.arange("0001-01-01", "2500-01-01", dtype="datetime64[D]")
    expected = days.astype("datetime64[M]").astype(int) + 1970 * 12
    np.testing.assert_array_equal(steps.month_of(days.astype(np.int64)), expected)


@pytest.mark.parametrize("frequency", ["h", "D", "MS", "ME"])
def test_one_stray_time_does_not_make_the_step_finer(frequency):
    times = minutes(pd.date_range("2020-01-01", periods=20, freq=frequency))
    times[7] += 30
    step = found_step(times)
    assert np.flatnonzero(~step.fits(times[0], times)).tolist() == [7]


def test_sparse_times_have_the_step_that_they_all_keep_to():
    assert found_step(np.cumsum([10, 10, 5, 15, 10, 5, 10, 25, 10, 5, 15]), False).count == 5


@pytest.mark.parametrize(
    ("text", "step"),
    [("2 hours", Step("minute", 120)), ("business_day", Step("business day", 1))],
)
def test_a_step_may_be_given(text, step):
    assert found_step(np.arange(4) * steps.DAY, given=text) == step


@pytest.mark.parametrize("season", [1, 5, 12])
def test_whole_numbers_get_the_season_that_their_values_show(season):
    random, places = np.random.default_rng(season), np.arange(100)
    values = places / 2 + random.normal(0, 4, season)[places % season] + random.normal(size=100)
    values[40] = np.nan
    assert steps.seen_season([values]) == season


@quick
@given(
    st.lists(st.sampled_from([1, 1, 1, 1, 1, 2, 3, 40, 10**9]), min_size=4, max_size=60),
    st.integers(1, 12),
    st.integers(1, 6),
    st.sampled_from([1, 4]),
)
def test_each_window_holds_the_values_of_its_times(gaps, window, horizon, season):
    """Each value is its own time, and so shows where it came from."""
    times = np.cumsum(gaps) * 3
    forecast = Forecast("y", "t", (), (), Step("number", 3), horizon, season, window)
    targets = {}
    for use in ("training", "validation", "all", "scoring"):
        grid = windows.cut(times, {VALUES: times * 1.0}, forecast, use, series=1)
        ahead = np.arange(1 - window, horizon + 1)
        found = grid.columns[VALUES][grid.ends[:, None] + ahead]
        wanted = grid.windows["origin"][:, None] + 3 * ahead
        is_shown = ~np.isnan(found)
        np.testing.assert_array_equal(found[is_shown], wanted[is_shown])
        whole = slice(window if use == "training" else None)
        np.testing.assert_array_equal(is_shown[:, whole], np.isin(wanted, times)[:, whole])
        assert is_shown[:, :window].any(1).all()
        assert is_shown[:, window:].any(1).all()
        targets[use] = found[:, window:][is_shown[:, window:]]
        if use == "scoring":
            assert set(grid.windows["origin"]) <= {times[-1] - 3 * horizon}
    assert targets["training"].max(initial=0) < targets["validation"].min(initial=np.inf)


def test_few_series_validate_on_several_horizons():
    assert windows.held_out(1000, series=500, horizon=24) == 24
    assert windows.held_out(1000, series=1, horizon=24) == 8 * 24
    assert windows.held_out(100, series=1, horizon=24) == 24
