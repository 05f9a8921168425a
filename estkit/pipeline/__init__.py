"""From a user's files to a served model: what the `estkit` command runs."""

from estkit.pipeline.result import Result
from estkit.pipeline.run import train
from estkit.pipeline.settings import Settings
from estkit.pipeline.trained import evaluate, export, predict

__all__ = ["Result", "Settings", "evaluate", "export", "predict", "train"]
