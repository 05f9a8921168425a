"""The straight lines that a numeric label follows, which go on where bins and trees level off."""

from __future__ import annotations

import dataclasses

import numpy as np
import pyarrow as pa

from estkit.columns.graph import GraphFunction
from estkit.data import Schema
from estkit.pipeline.encoding import Encoding
from estkit.pipeline.feed.rows import row_weights
from estkit.pipeline.tasks._base import Task

_FEWEST_ROWS_A_SLOPE, _MOST_NUMBERS, _MOST_ONE_HOT = 5, 200, 200
_RIDGE = 1e-4
# A column has a trend if its slopes below and above its median are clear, and about the same.
_STANDARD_ERRORS, _MOST_RATIO = 5.0, 1.5


def with_trends(encoding: Encoding, task: Task, schema: Schema, sample: pa.RecordBatch) -> Encoding:
    """By least squares on all the numbers and the commonest categories of the training `sample`."""
    numbers = encoding.numbers
    if numbers is None or len(numbers.edges) > _MOST_NUMBERS:
        return encoding
    if not (targets := task.trend_targets(sample, encoding)):
        return encoding
    encoded = GraphFunction(encoding.specs(), encoding.encode)(sample)
    firsts = numbers.first_parts()
    lines, others = encoded["numbers"][:, list(firsts.values())], [np.ones([len(sample), 1])]
    others.append(np.delete(encoded["numbers"], list(firsts.values()), 1))
    if (ids := encoded.get("categories")) is not None:
        others += (each[:, None] == np.arange(_MOST_ONE_HOT // ids.shape[1]) for each in ids.T)
    context = np.hstack(others)
    slopes = np.zeros([len(firsts), task.head(encoding, False).logits_dimension])
    for logit, values in targets.items():
        weights = row_weights(sample, schema) * ~np.isnan(values)
        slopes[:, logit] = _slopes(
            lines, context[:, context.any(0)], np.nan_to_num(values), weights
        )
    found = {name: each.tolist() for name, each in zip(firsts, slopes, strict=True) if each.any()}
    return dataclasses.replace(encoding, trends=found)


def _slopes(
    lines: np.ndarray, others: np.ndarray, values: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """For each column of `lines`; 0 for one without a trend."""
    count, rows = lines.shape[1], np.count_nonzero(weights)
    if rows < _FEWEST_ROWS_A_SLOPE * 2 * count + others.shape[1]:
        return np.zeros(count)
    roots = np.sqrt(weights / weights.mean())

    def fit(*blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients and their standard errors."""
        design = np.hstack(blocks) * roots[:, None]
        inverse = np.linalg.inv(design.T @ design + _RIDGE * rows * np.eye(design.shape[1]))
        coefficients = inverse @ (design.T @ (values * roots))
        noise = np.square(values * roots - design @ coefficients).sum() / (rows - design.shape[1])
        return coefficients, np.sqrt(noise * np.diag(inverse))

    centred = lines - np.median(lines, 0)
    below, above = np.minimum(centred, 0), np.maximum(centred, 0)
    halves, errors = (each[: 2 * count].reshape(2, count) for each in fit(below, above, others))
    sizes = halves * np.sign(halves[0])
    is_clear = (sizes > _STANDARD_ERRORS * errors).all(0)
    is_straight = is_clear & (sizes.max(0) < _MOST_RATIO * sizes.min(0))
    return fit(lines, abs(centred[:, ~is_straight]), others)[0][:count] * is_straight
