"""Estimator model_fns, heads and training tools for today's TensorFlow.

Importing estkit makes `tf.estimator` work. Its public names, which `__init__.pyi` lists, load on
first use, so the import itself does not start TensorFlow.
"""

import lazy_loader

from estkit import bridge

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

bridge.install()
