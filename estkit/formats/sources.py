"""What the readers take as data. It needs no Arrow, so `--help` can name it."""

import os
from typing import Protocol, TypeAlias

from estkit.formats.files import PathLike


class Frame(Protocol):
    """A pandas or Polars DataFrame, or an Arrow table or record batch."""

    def __arrow_c_stream__(self, requested_schema: None = None) -> object: ...


# A file, a glob or a folder of Parquet, whose files are read in sorted order; or a frame.
Data: TypeAlias = PathLike | Frame


def name_of(data: Data) -> str:
    """What a message calls `data`: its path, or "the DataFrame"."""
    return os.fspath(data) if isinstance(data, str | os.PathLike) else f"the {type(data).__name__}"
