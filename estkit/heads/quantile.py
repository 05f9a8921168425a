"""The head that predicts quantiles of a number."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence

import tensorflow as tf

from estkit.base import FeatureColumn, MetricOps, Predictions
from estkit.errors import UsageError
from estkit.heads import losses, metrics, signatures
from estkit.heads.regression import NumericHead


class QuantileHead(NumericHead):
    """Pinball loss on `label_dimension` logits for each quantile, the lowest quantile's first.

    It predicts `quantile_0.1` and so on, each shaped [batch, label_dimension], and the median also
    as `predictions` if 0.5 is among `quantiles`. Each logit learns its own quantile, and the
    predictions are those logits in rising order, so they never cross. The other arguments are as
    for `RegressionHead`.

    >>> head = QuantileHead([0.1, 0.9])
    >>> head.predictions(tf.constant([[3.0, 1.0]]))["quantile_0.9"].numpy().tolist()
    [[3.0]]
    """

    def __init__(
        self,
        quantiles: Iterable[float],
        label_dimension: int = 1,
        weight_column: str | FeatureColumn | None = None,
        loss_reduction: str = losses.DEFAULT_REDUCTION,
        name: str | None = None,
    ) -> None:
        super().__init__(label_dimension, weight_column, loss_reduction, name=name)
        self._quantiles = checked_quantiles(quantiles)
        self._logits_dimension *= len(self._quantiles)

    @property
    def quantiles(self) -> tuple[float, ...]:
        """In rising order, which is that of their logits."""
        return self._quantiles

    def _default_losses(self, targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return pinball(targets, self._by_quantile(logits), self._quantiles)

    def _outputs(self, logits: tf.Tensor) -> Predictions:
        rising = tf.unstack(in_order(self._by_quantile(logits)), axis=-1)
        found = dict(zip(self._quantiles, rising, strict=True))
        median: Predictions = {"predictions": found[0.5]} if 0.5 in found else {}
        return {**{f"quantile_{q}": each for q, each in found.items()}, **median, "logits": logits}

    def _example_signatures(self, predictions: Predictions) -> signatures.Outputs:
        return super()._example_signatures(predictions) if "predictions" in predictions else {}

    def _metrics(self, targets: tf.Tensor, logits: tf.Tensor, weights: tf.Tensor) -> MetricOps:
        rising = in_order(self._by_quantile(logits))
        ops = quantile_metrics(targets, rising, self._quantiles, weights)
        return ops | (super()._metrics(targets, logits, weights) if 0.5 in self._quantiles else {})

    def _by_quantile(self, logits: tf.Tensor) -> tf.Tensor:
        """[..., label_dimension, quantiles]"""
        return tf.stack(tf.split(logits, [self._label_dimension] * len(self._quantiles), -1), -1)


def checked_quantiles(quantiles: Iterable[float]) -> tuple[float, ...]:
    """In rising order. Going by their text keeps NumPy's float32 0.1 at 0.1."""
    with contextlib.suppress(TypeError, ValueError):
        found = sorted(float(str(each)) for each in quantiles)
        if found and all(0 < each < 1 for each in found) and len(set(found)) == len(found):
            return tuple(found)
    raise UsageError(
        "quantiles must be a list of different numbers above 0 and below 1, such as [0.1, 0.9], "
        f"not {quantiles!r}."
    )


def in_order(values: tf.Tensor) -> tf.Tensor:
    """Sorts the last axis, with an op that ONNX has too."""
    return -tf.math.top_k(-values, values.shape[-1]).values


def pinball(labels: tf.Tensor, predicted: tf.Tensor, quantiles: Sequence[float]) -> tf.Tensor:
    """The mean loss over the last axis of `predicted`, which has the quantiles."""
    errors, levels = labels[..., None] - predicted, tf.constant(quantiles, predicted.dtype)
    return tf.reduce_mean(tf.maximum(levels * errors, (levels - 1) * errors), -1)


def quantile_metrics(
    labels: tf.Tensor, predicted: tf.Tensor, quantiles: Sequence[float], weights: tf.Tensor
) -> MetricOps:
    """The loss, the share of labels up to each quantile, and that between the outer two."""
    each = tf.unstack(predicted, axis=-1)
    values = {f"coverage_{q}": labels <= value for q, value in zip(quantiles, each, strict=True)}
    if len(quantiles) > 1:
        values["coverage"] = (each[0] <= labels) & (labels <= each[-1])
    return metrics.means(values | {"pinball_loss": pinball(labels, predicted, quantiles)}, weights)
