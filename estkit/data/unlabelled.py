"""Leaves out the rows that have no label."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from estkit.columns.conventions import Convention
from estkit.errors import UsageError, warn_once
from estkit.formats import names
from estkit.formats.chunk import Chunk
from estkit.targets import Target


def skip(
    chunks: Iterable[Chunk], target: Target, marks: Convention, quiet: bool = False
) -> Iterator[Chunk]:
    """The labelled rows, of which there is at least one. Logs how many others there were."""
    skipped: dict[str, int] = {}
    label, kept = target.label.name, 0
    for chunk in chunks:
        found = names.match([label], chunk.names).get(label)
        if found is None and not chunk.sparse:
            chunk.find(label, "label")
        with chunk.locating(label):
            missing = target.missing(chunk.values(found), marks.of(chunk, label, found))
        skipped[chunk.source.name] = skipped.get(chunk.source.name, 0) + int(missing.sum())
        if not missing.all():
            kept += 1
            yield chunk.only(~missing) if missing.any() else chunk
    if not kept:
        raise UsageError(f"No row of {next(iter(skipped))} has a label in the column {label!r}.")
    for name, count in skipped.items():
        if count and not quiet:
            warn_once(f"{name}: skipped {count:,} row{'s' * (count > 1)} with no label {label!r}.")
