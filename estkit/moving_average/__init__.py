"""Moving averages of the weights, and the checkpoints that carry them."""

from estkit.moving_average.optimizer import MovingAverageOptimizer
from estkit.moving_average.raw import raw_checkpoint

__all__ = ["MovingAverageOptimizer", "raw_checkpoint"]
