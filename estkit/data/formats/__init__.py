"""From a path or a glob to chunks of rows, whatever the format."""

from estkit.data.formats.chunk import Chunk, Expected
from estkit.data.formats.recognition import expand, read_chunks

__all__ = ["Chunk", "Expected", "expand", "read_chunks"]
