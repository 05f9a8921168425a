"""A serving request's raw values, read in the graph by the rules that `estkit.data` has for files.

So the SavedModel accepts, refuses and spells a value as a file's reader does.
"""

from estkit.pipeline.requests.columns import read_request

__all__ = ["read_request"]
