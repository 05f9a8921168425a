"""Warns of texts that are longer than a pretrained encoder reads."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import pyarrow as pa
import tensorflow as tf

from estkit.base import Features
from estkit.columns.graph import GraphFunction
from estkit.errors import warn_once
from estkit.models import TransformerParams
from estkit.models.transformer import max_length
from estkit.pretrained.reading import MARKS
from estkit.pretrained.store import StoredEncoder
from estkit.pretrained.wordpiece import Tokenizer

if TYPE_CHECKING:
    from estkit.pipeline.store.directory import Run

_ROWS = 256


def watched(batches: Iterable[pa.RecordBatch], run: Run, where: str) -> Iterator[pa.RecordBatch]:
    """Passes the batches on, and warns after the last."""
    params = TransformerParams.of(run.settings.params)
    description = StoredEncoder(params.pretrained, run.directory).description
    limit = max_length(params, description.architecture)
    tokenizer = Tokenizer(description.vocabulary)
    (text,) = (each for each in run.encoding.sequences if each.recurrent)

    def count_long(raw: Features) -> tf.Tensor:
        joined = tf.strings.reduce_join(text.encode(raw)[text.key], 1, separator=" ")
        return tf.math.count_nonzero(tokenizer(joined).row_lengths() + MARKS > limit)

    counter, long, rows = GraphFunction(text.specs(), count_long), 0, 0
    for batch in batches:
        long += sum(counter(batch.slice(start, _ROWS)) for start in range(0, len(batch), _ROWS))
        rows += len(batch)
        yield batch
    if long:
        is_tagged = run.schema.targets[0].per_step
        effect = "it reads those in parts" if is_tagged else "it leaves out the rest of each"
        most = description.architecture.max_position_embeddings
        warn_once(
            f"{where}: {long:,} of {rows:,} texts in {text.name!r} are longer than the {limit} "
            f"word pieces that the encoder reads at once, so {effect}."
            + (f" A new run may have --max_length up to {most}." if limit < most else "")
        )
