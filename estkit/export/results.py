"""A signature's output arrays in, a dict of plain Python values for each row out."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, final

import numpy as np

from estkit.errors import UsageError
from estkit.formats.arrays import array_lengths, padding_value

Shapes = Mapping[str, tuple[int | None, ...] | None]

_MASK_NAMES = ("sequence_mask", "sequence_length_mask")


def _decode(text: bytes | str) -> str:
    return text if isinstance(text, str) else text.decode(errors="surrogateescape")


_decoded = np.frompyfunc(_decode, 1, 1)


@final
class Results:
    """Cuts per-step outputs to each row's length."""

    def __init__(self, shapes: Shapes, wanted: list[str]) -> None:
        self._masks = {key: _mask_of(key, shapes) for key in wanted}
        self.keys = sorted({*wanted, *filter(None, self._masks.values())})

    def rows(
        self, arrays: Mapping[str, np.ndarray], count: int, padded: bool
    ) -> list[dict[str, Any]]:
        """If `padded`, a list of strings ends at its last that is not ""."""
        rows: list[dict[str, Any]] = [{} for _ in range(count)]
        for key, mask_key in self._masks.items():
            array = arrays[key]
            if array.shape[:1] != (count,):
                raise UsageError(
                    f"The output {key!r} has shape {array.shape} for {count} rows. "
                    "Leave it out with Predictor(path, outputs=[...])."
                )
            is_text = array.dtype == object
            array = _decoded(array) if is_text else array
            column = array.tolist()
            if mask_key and array.shape[:2] == arrays[mask_key].shape:
                column = _cut(column, arrays[mask_key] != 0)
            elif padded and is_text and array.ndim == 2:
                column = _cut(column, array != padding_value(array.dtype))
            for row, value in zip(rows, column, strict=True):
                row[key] = value
        return rows


def _mask_of(key: str, shapes: Shapes) -> str | None:
    """The mask for an output that may have a time axis. Each head of a MultiHead has its own."""
    head, slash, _ = key.rpartition("/")
    masks = (head + slash + name for name in _MASK_NAMES)
    mask = next((name for name in masks if name in shapes), None)
    # A static width means a list by class, which a batch could match in length by chance.
    shape = shapes[key] or ()
    is_by_class = len(shape) == 2 and shape[1] is not None
    return None if is_by_class and key != mask else mask


def _cut(lists: list[list[Any]], is_real: np.ndarray) -> list[list[Any]]:
    lengths = array_lengths(is_real)
    return [values[:length] for values, length in zip(lists, lengths.tolist(), strict=True)]
