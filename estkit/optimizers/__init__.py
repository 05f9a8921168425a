"""Graph optimizers by name or from any other form, and the base class of optimizer wrappers."""

from estkit.optimizers.adam import AdamWOptimizer, LazyAdamOptimizer
from estkit.optimizers.muon import MuonOptimizer
from estkit.optimizers.names import NAMES, get_optimizer_instance
from estkit.optimizers.wrapper import DelegatingOptimizer

__all__ = [
    "NAMES",
    "AdamWOptimizer",
    "DelegatingOptimizer",
    "LazyAdamOptimizer",
    "MuonOptimizer",
    "get_optimizer_instance",
]
