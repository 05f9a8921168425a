"""A run loop for any Estimator: the best checkpoint, early stopping, crash safety and clusters.

Names load on first use, so `role`, `lock`, `stop_signals` and `wait_for` do not start TensorFlow.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
