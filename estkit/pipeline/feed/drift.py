"""Warns when a column's values are unlike those that a model was trained on."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from estkit import data
from estkit.columns import kind_of
from estkit.columns.graph import GraphFunction
from estkit.errors import listing, warn_once
from estkit.pipeline.encoding import Encoding

_SAMPLED_ROWS = 256  # of each batch
_STANDARD_ERRORS = 3


def watched(
    batches: Iterable[pa.RecordBatch], schema: data.Schema, encoding: Encoding, where: str
) -> Iterator[pa.RecordBatch]:
    """Passes the batches on, and warns after the last."""
    encode, random = GraphFunction(encoding.specs(), encoding.encode), np.random.default_rng(0)
    counts: dict[tuple[str, str, float], np.ndarray] = collections.defaultdict(lambda: np.zeros(2))
    for batch in batches:
        sample = batch.take(random.permutation(len(batch))[:_SAMPLED_ROWS])
        encoded = encode(sample)
        found = [each for encoder in encoding.encoders for each in encoder.drift(sample, encoded)]
        own = [
            each for c in schema.features for each in kind_of(c).drift(sample[c.name], schema.rows)
        ]
        for each in own + found:
            counts[each.column, each.problem, each.usual_share] += each.flags.sum(), each.flags.size
        yield batch

    columns = collections.defaultdict(list)
    for (column, problem, usual_share), (odd, seen) in counts.items():
        if seen and _is_excessive(odd / seen, usual_share, seen):
            columns[problem].append(column)
    for problem, names in columns.items():
        warn_once(
            f"{where}: most values of {listing(dict.fromkeys(names), 20)} are {problem}, so the "
            "predictions may be poor. Check that they are written as in the training data."
        )


def _is_excessive(share: float, usual: float, count: float) -> bool:
    """At least halfway from the training rows' share to all, and by more than chance."""
    chance = _STANDARD_ERRORS * math.sqrt(max(usual * (1 - usual), 0) / count)
    return share >= (1 + usual) / 2 and share > usual + chance
