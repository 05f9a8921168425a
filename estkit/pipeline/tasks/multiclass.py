"""One of several classes."""

from estkit import data
from estkit.pipeline.tasks import TASKS
from estkit.pipeline.tasks._classes import OneClassTask


@TASKS.add
class MulticlassTask(OneClassTask):
    name = "multiclass"
    reads = data.Task.MULTICLASS
