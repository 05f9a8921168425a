"""Leaves out the rows with no label or of weight 0, so that they have no effect on anything."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from estkit.columns.conventions import Convention
from estkit.columns.number import spellings as numbers
from estkit.errors import UsageError, warn_once
from estkit.formats import names
from estkit.formats.chunk import Chunk, missing_column
from estkit.targets import Target


def skip_unlabelled(
    chunks: Iterable[Chunk], target: Target, marks: Convention, quiet: bool = False
) -> Iterator[Chunk]:
    """The labelled rows, of which there is at least one. Logs how many others there were."""
    skipped: dict[str, int] = {}
    label, kept = target.label.name, 0
    for chunk in chunks:
        found = names.match([label], chunk.names).get(label)
        if found is None and not chunk.sparse:
            chunk.find(label, "label")
        missing = marks.read(target.missing, chunk, label, found)
        skipped[chunk.source.name] = skipped.get(chunk.source.name, 0) + int(missing.sum())
        if not missing.all():
            kept += 1
            yield chunk.only(~missing) if missing.any() else chunk
    if not kept:
        raise UsageError(f"No row of {next(iter(skipped))} has a label in the column {label!r}.")
    for name, count in skipped.items():
        if count and not quiet:
            warn_once(f"{name}: skipped {count:,} row{'s' * (count > 1)} with no label {label!r}.")


def skip_zero_weights(
    chunks: Iterable[Chunk], column: str, marks: Convention, where: str, quiet: bool = False
) -> Iterator[Chunk]:
    """The rows of weight above 0, of which there is at least one. Logs how many were left out."""
    rows = skipped = 0
    for chunk in chunks:
        if (found := names.match([column], chunk.names).get(column)) is None:
            raise missing_column(chunk, column)
        kept = marks.read(numbers.to_weights, chunk, column, found).to_numpy() > 0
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
