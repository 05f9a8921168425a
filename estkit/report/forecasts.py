"""The forecasts that a report draws: typical ones, and the worst."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from estkit.data import Schema
from estkit.pipeline.scoring.curves import Curve
from estkit.pipeline.scoring.outcomes import ForecastOutcomes
from estkit.pipeline.scoring.validation import ScoredRows

_SHOWN = 3  # of each sort


class ShownForecast(NamedTuple):
    """One series' last values, and what followed. `band` has the lowest and highest quantile."""

    name: str
    mase: float
    history: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray
    band: np.ndarray


def chosen(
    outcomes: ForecastOutcomes, rows: ScoredRows, schema: Schema
) -> dict[str, ShownForecast]:
    """Under `typical/1` and so on, those around the median MASE; and under `worst/1`."""
    errors, horizon = outcomes.errors(), outcomes.truth.shape[1]
    order = np.argsort(-np.nan_to_num(errors, nan=-1), kind="stable")
    middle = max((int(np.isfinite(errors).sum()) - _SHOWN) // 2, 0)
    ids = schema.forecast.series_by if schema.forecast and rows.batch else ()

    def shown(item: int) -> ShownForecast:
        row, batch = outcomes.rows[item], rows.batch or {}
        name = ", ".join(str(batch[each][row].as_py()) for each in ids)
        return ShownForecast(
            name or f"Series {rows.positions[row] + 1:,}",
            float(errors[item]),
            outcomes.history[item],
            outcomes.truth[item],
            outcomes.predicted[item],
            outcomes.quantiles[item].reshape(-1, horizon)[[0, -1]],
        )

    return {
        f"{sort}/{number}": shown(item)
        for sort, start in (("typical", middle), ("worst", 0))
        for number, item in enumerate(order[start : start + _SHOWN], 1)
    }


def error_by_step(outcomes: ForecastOutcomes) -> Curve:
    """MASE against the number of steps ahead."""
    means = outcomes.scaled(abs(outcomes.truth - outcomes.predicted)).mean(0).filled(np.nan)
    return Curve(np.arange(len(means)) + 1, means)
