"""The next steps of a series."""

from __future__ import annotations

import dataclasses
import logging

import numpy as np
import tensorflow as tf

from estkit import data, heads
from estkit.columns.graph import Arrays, sequence_spec
from estkit.errors import UsageError, warn_once
from estkit.models.forecast import blended
from estkit.pipeline.encoding import Encoding
from estkit.pipeline.feed.spool import Examples, Spool, Use
from estkit.pipeline.feed.windows import Windows
from estkit.pipeline.scoring.outcomes import ForecastOutcomes, Outcomes
from estkit.pipeline.tasks import TASKS
from estkit.pipeline.tasks._base import Outputs, Task
from estkit.targets import LabelItems
from estkit.targets.base import Decision

_SHARES, _BAND_SCALES = np.arange(11) / 10, np.geomspace(1 / 8, 8, 121).round(3)
# Of shares that differ by less than this, the amount of data decides: so many values earn half.
_STANDARD_ERRORS, _VALUES_FOR_HALF = 1.5, 3000
# The band that a network has learnt from much data counts as so many held-out forecasts.
_BAND_WORTH = 20


@TASKS.add
class ForecastTask(Task):
    """A row is a series, and an example is a window of one."""

    name = "forecast"
    reads = data.Task.FORECAST
    label_spec = sequence_spec(tf.float64)
    selection_metric = "mase"
    headline_metrics = ("mase", "smape", "mae", "rmse", "pinball_loss", "coverage")

    def __init__(self, schema: data.Schema, decision: Decision | None = None) -> None:
        super().__init__(schema, decision)
        assert schema.forecast
        self.forecast, self.quantiles = schema.forecast, self.decision.quantiles or (0.1, 0.9)
        self._keys = [f"quantile_{each}" for each in self.quantiles]

    @property
    def needs_calibration(self) -> bool:
        return True

    def examples(self, rows: Spool, encoding: Encoding, use: Use, where: str) -> Examples:
        assert encoding.windows
        windows, horizon = Windows(rows, encoding.windows, use), self.forecast.horizon
        if not windows.rows:
            raise UsageError(
                f"{where}: no series has values both in its last {horizon:,} steps and in the "
                f"{self.forecast.window:,} before them. Give each series with its history."
            )
        if use == "scoring" and (short := rows.rows - windows.rows):
            warn_once(
                f"{where}: {short:,} of {rows.rows:,} series have no history before their last "
                f"{horizon:,} steps, and are not scored."
            )
        return windows

    def head(self, encoding: Encoding, training: bool) -> heads.Head:
        return heads.QuantileHead({*self.quantiles, 0.5}, self.forecast.horizon)

    def outputs(self, predictions: Outputs, encoding: Encoding) -> Outputs:
        """In an evaluation, also what `outcomes` needs."""
        keys = (
            ("truth", "regression", "history", "floor", "naive_error")
            if "truth" in predictions
            else ("future_times",)
        )
        found = {key: predictions[key] for key in (*keys, *self._keys)}
        return {"prediction": predictions["predictions"], **found}

    def outcomes(self, outputs: Arrays, labels: LabelItems) -> Outcomes:
        shown = max(3 * self.forecast.horizon, 2 * self.forecast.season, 24)
        return ForecastOutcomes(
            np.arange(len(labels.row_weights)),
            labels.row_weights,
            outputs["truth"],
            outputs["prediction"],
            np.hstack([outputs[key] for key in self._keys]),
            outputs["regression"],
            outputs["history"][:, -shown:],
            outputs["floor"],
            outputs["naive_error"],
        )

    def calibrated(self, outcomes: Outcomes, encoding: Encoding) -> Decision:
        """A share for the network that is about as good as any, and then a factor for its band."""
        assert isinstance(outcomes, ForecastOutcomes) and encoding.windows  # noqa: PT018
        if not outcomes.naive_error.any():  # Each series repeats exactly, or is very short.
            outcomes = dataclasses.replace(outcomes, naive_error=outcomes.weights)
        median, quantiles = outcomes.predicted, np.hsplit(outcomes.quantiles, len(self._keys))

        def losses(values: np.ndarray, level: float, share: float, scale: float) -> np.ndarray:
            predicted = blended(values, median, outcomes.regression, share, scale)
            errors = outcomes.truth - np.maximum(predicted, outcomes.floor[:, None])
            return outcomes.scaled(np.maximum(level * errors, (level - 1) * errors)).compressed()

        def is_near(share: float) -> bool:
            excess = losses(median, 0.5, share, 1) - best
            return excess.sum() <= _STANDARD_ERRORS * excess.std() * len(excess) ** 0.5

        def pinball(scale: float) -> float:
            pairs = zip(quantiles, self.quantiles, strict=True)
            return sum(losses(values, level, share, scale).sum() for values, level in pairs)

        best = min((losses(median, 0.5, share, 1) for share in _SHARES), key=np.sum)
        expected = encoding.windows.steps / (encoding.windows.steps + _VALUES_FOR_HALF)
        share = float(min(filter(is_near, _SHARES), key=lambda share: abs(share - expected)))
        count = _independent_forecasts(outcomes)
        scale = min(_BAND_SCALES, key=pinball) ** (count / (count + _BAND_WORTH * expected))
        message = "The network makes up %.0f%% of the forecast, and least squares the rest."
        logging.getLogger("estkit").info(message, 100 * share)
        return dataclasses.replace(self.decision, network_share=share, band_scale=float(scale))


def _independent_forecasts(outcomes: ForecastOutcomes) -> float:
    """How many they count as. If all the series err to one side, that is just one surprise."""
    sides = np.nanmean(np.sign(outcomes.truth - outcomes.predicted), 1)
    return float(np.clip(np.mean(sides**2) / (sides.mean() ** 2 + 1e-9), 1, len(sides)))
