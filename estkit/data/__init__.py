"""From a user's data to a schema, and to validated, typed Arrow batches.

The names, which `__init__.pyi` lists, load on first use, so the options need no Arrow.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
