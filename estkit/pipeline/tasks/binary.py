"""One of two classes."""

from estkit import data
from estkit.pipeline.tasks import TASKS
from estkit.pipeline.tasks._classes import OneClassTask


@TASKS.add
class BinaryTask(OneClassTask):
    name = "binary"
    reads = data.Task.BINARY
