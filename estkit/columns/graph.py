"""What the kinds' TensorFlow forms share, and a way to run such a form on Arrow batches."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from estkit.base import Features
from estkit.columns import markers, onnx_ops, strings
from estkit.columns.base import Column, ColumnKind, kind_of
from estkit.columns.category.spellings import case_variants
from estkit.columns.number.spellings import LARGEST
from estkit.errors import listing
from estkit.formats.arrays import LAST_GAP, filled, steps_of
from estkit.layers.tables import lookup
from estkit.runtime.checks import checked

Ragged = tf.compat.v1.ragged.RaggedTensorValue
Arrays = dict[str, Any]  # of np.ndarray or Ragged

# A graph with anything in this collection is built only to be translated to ONNX.
FOR_ONNX = "for_onnx"


def sequence_spec(dtype: tf.DType, step_shape: tuple[int, ...] = ()) -> tf.RaggedTensorSpec:
    return tf.RaggedTensorSpec([None, None, *step_shape], dtype, ragged_rank=1)


def row_splits(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def from_arrow(column: pa.Array, spec: tf.TypeSpec) -> Any:
    """Values, or lists that hold all of a row's values end to end, in the shape of `spec`."""
    dtype = np.dtype(spec.dtype.as_numpy_dtype)
    if spec.shape.rank == 1:
        return filled(column, dtype)
    if not isinstance(spec, tf.RaggedTensorSpec):
        return filled(column.flatten(), dtype).reshape([len(column), *spec.shape[1:]])
    steps, lengths = steps_of(column, dtype, spec.shape[2:].as_list())
    return Ragged(steps, row_splits(lengths))


def to_arrow(array: Any) -> pa.Array:
    """The inverse of `from_arrow`."""
    if isinstance(array, Ragged):
        offsets = array.row_splits * math.prod(array.values.shape[1:])
        return pa.LargeListArray.from_arrays(offsets, array.values.ravel())
    if array.ndim == 1:
        return pa.array(array)
    return pa.FixedSizeListArray.from_arrays(array.ravel(), math.prod(array.shape[1:]))


class GraphFunction:
    """Runs a function of raw tensors on Arrow batches, whether or not eager execution is on.

    If the function makes variables, they get their values from `checkpoint`.
    """

    def __init__(
        self,
        specs: Mapping[str, tf.TypeSpec],
        function: Callable[[Features], Any],
        checkpoint: str | None = None,
    ) -> None:
        self._specs = specs
        with tf.Graph().as_default():
            self._inputs = {name: _placeholder(spec) for name, spec in specs.items()}
            self._outputs = function(self._inputs)
            # Made before any run, as it changes the ops that it groups.
            fill_tables = tf.compat.v1.tables_initializer()
            self._session = tf.compat.v1.Session()
            if checkpoint:
                tf.compat.v1.train.Saver().restore(self._session, checkpoint)
            self._session.run(fill_tables)

    @property
    def output_specs(self) -> dict[str, tf.TypeSpec]:
        """For a function that returns a dict."""
        return {key: tf.type_spec_from_value(value) for key, value in self._outputs.items()}

    def __call__(self, batch: pa.RecordBatch) -> Any:
        feeds = {
            self._inputs[name]: from_arrow(batch[name], spec) for name, spec in self._specs.items()
        }
        return self._session.run(self._outputs, feeds)


def _placeholder(spec: tf.TypeSpec) -> Any:
    if not isinstance(spec, tf.RaggedTensorSpec):
        return tf.compat.v1.placeholder(spec.dtype, spec.shape)
    return tf.RaggedTensor.from_row_splits(
        tf.compat.v1.placeholder(spec.dtype, spec.shape[1:]),
        tf.compat.v1.placeholder(tf.int64, [None]),
        validate=False,
    )


def encoder_inputs(columns: Sequence[Column]) -> GraphFunction:
    """From a batch of single values to each column's `encoder_input`."""
    kinds = {column.name: kind_of(column) for column in columns}
    return GraphFunction(
        {name: value_spec(kind) for name, kind in kinds.items()},
        lambda read: {name: kind.encoder_input(read[name]) for name, kind in kinds.items()},
    )


def value_spec(kind: ColumnKind) -> tf.TensorSpec:
    """A batch of single values, as they are read."""
    return tf.TensorSpec([None], tf.string if kind.arrow_type == pa.string() else tf.float64)


def unstack(block: tf.Tensor) -> list[tf.Tensor]:
    """The columns of a block."""
    return tf.unstack(block, axis=1)


def read_plain(block: tf.Tensor, names: Sequence[str]) -> tf.Tensor:
    """Blanks the strings that mark a missing value, or refuses the numbers that are too large."""
    if block.dtype == tf.string:
        return replace(block, dict.fromkeys(strings.MISSING_MARKERS, ""))
    problem = f"is infinite or beyond {LARGEST:.1e}. Send NaN if it is unknown."
    return check_cells(block, tf.abs(block) > LARGEST, names, problem)


def without_markers(block: tf.Tensor, missing: Sequence[str]) -> tf.Tensor:
    """As `markers.blank`. In a list of numbers, it leaves a gap that cannot pass for padding."""
    if block.dtype == tf.string and missing:
        return tf.where(tf.strings.regex_full_match(block, markers.pattern(missing)), "", block)
    gap = np.nan if block.shape.rank == 2 else LAST_GAP["f"]
    for number in sorted(set(markers.as_numbers(missing))):
        block = tf.where(tf.equal(block, number), tf.constant(gap, block.dtype), block)
    return block


def check_cells(
    block: tf.Tensor,
    is_bad: tf.Tensor,
    names: Sequence[str],
    problem: str,
    shown: tf.Tensor | None = None,
) -> tf.Tensor:
    """`block`, which fails with the column, the row and the value of its first bad cell."""
    is_sound = tf.reduce_all(~is_bad)
    if tf.compat.v1.get_collection(FOR_ONNX):  # Its messages are fixed before the run.
        return checked(block, is_sound, f"A value of {listing(names, 3)} {problem}")
    first = tf.where(is_bad)[:1]
    name = tf.gather(names, first[:, 1])
    value = tf.gather_nd(block if shown is None else shown, first)
    message = "Column", name, "in row", first[:, 0], "of the request:", value, problem
    return checked(block, is_sound, *message)


def positions_in_any_case(values: tf.Tensor, known: list[str]) -> tf.Tensor:
    """Each value's position; else that of the first which differs only in letter case; else -1."""
    exact = lookup(known)(values)
    if not (variants := case_variants(known)):
        return exact
    lower = onnx_ops.lower if tf.compat.v1.get_collection(FOR_ONNX) else tf.strings.lower
    alike = tf.gather([-1, *variants.values()], lookup(list(variants))(lower(values)) + 1)
    return tf.where(exact < 0, alike, exact)


def replace(values: tf.Tensor, replacements: Mapping[str, str]) -> tf.Tensor:
    """Replaces the strings that are keys of `replacements`."""
    if not replacements:
        return values
    index = lookup(list(replacements))(values)
    return tf.where(index < 0, values, tf.gather(list(replacements.values()), tf.maximum(index, 0)))
