"""From a path, a glob or a frame to chunks of rows, whatever the format."""

from estkit.data.formats.chunk import Chunk, Expected
from estkit.data.formats.recognition import digest, expand, read_chunks

__all__ = ["Chunk", "Expected", "digest", "expand", "read_chunks"]
