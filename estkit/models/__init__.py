"""The canned model_fns, and the step from logits to an EstimatorSpec that any model_fn can use."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
