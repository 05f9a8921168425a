"""Leaves out the rows of weight 0, so that they have no effect on anything."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from estkit.columns.conventions import Convention
from estkit.columns.number import spellings as numbers
from estkit.errors import UsageError, warn_once
from estkit.formats import names
from estkit.formats.chunk import Chunk, missing_column


def skip(
    chunks: Iterable[Chunk], column: str, marks: Convention, where: str, quiet: bool = False
) -> Iterator[Chunk]:
    """The other rows, of which there is at least one. Logs how many were left out."""
    rows = skipped = 0
    for chunk in chunks:
        if (found := names.match([column], chunk.names).get(column)) is None:
            raise missing_column(chunk, column)
        with chunk.locating(column):
            weights = numbers.to_weights(chunk.values(found), marks.of(chunk, column, found))
        kept = weights.to_numpy() > 0
        rows, skipped = rows + len(kept), skipped + int((~kept).sum())
        if kept.any():
            yield chunk if kept.all() else chunk.only(kept)
    if skipped == rows > 0:
        raise UsageError(
            f"The weights in {column!r} are 0 for all rows of {where}, so nothing would count. "
            "Give some rows a weight above 0."
        )
    if skipped and not quiet:
        warn_once(f"{where}: skipped {skipped:,} row{'s' * (skipped > 1)} of weight 0.")
