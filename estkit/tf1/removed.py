"""What Python and NumPy have removed since TensorFlow 1's day."""

from __future__ import annotations

import collections
import collections.abc
import inspect
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import wrapt


class ArgSpec(NamedTuple):
    """What `inspect.getargspec` returned."""

    args: list[str]
    varargs: str | None
    keywords: str | None
    defaults: tuple[Any, ...] | None


NAMES: dict[ModuleType, dict[str, object]] = {
    collections: {name: getattr(collections.abc, name) for name in collections.abc.__all__},
    inspect: {
        "ArgSpec": ArgSpec,
        "getargspec": lambda func: ArgSpec(*inspect.getfullargspec(func)[:4]),
    },
    time: {"clock": time.process_time},
    np: {
        **{kind.__name__: kind for kind in (bool, complex, float, int, object, str)},
        **dict.fromkeys(("Inf", "Infinity", "PINF", "infty"), np.inf),
        **dict.fromkeys(("NAN", "NaN"), np.nan),
        "NINF": -np.inf,
        "alltrue": np.all,
        "asfarray": lambda a, dtype=np.float64: np.asarray(a, np.result_type(dtype, 0.0)),
        "asscalar": lambda a: a.item(),
        "complex_": np.complex128,
        "cumproduct": np.cumprod,
        "float_": np.float64,
        "in1d": lambda ar1, *args, **kwargs: np.isin(ar1, *args, **kwargs).ravel(),
        "long": int,
        "mat": np.asmatrix,
        "product": np.prod,
        "round_": np.round,
        "row_stack": np.vstack,
        "sometrue": np.any,
        "string_": np.bytes_,
        "trapz": vars(np).get("trapezoid"),
        "unicode": str,
        "unicode_": np.str_,
    },
}


def restore() -> None:
    """Adds the names that are missing, for every importer: libraries of that age want them too."""
    for module, names in NAMES.items():
        for name, value in names.items():
            vars(module).setdefault(name, value)
    for name in ("nanpercentile", "nanquantile", "percentile", "quantile"):
        # This wrapper equals the function, so array libraries still find their overrides by it.
        wrapt.wrap_function_wrapper(np, name, _accept_interpolation)


def _accept_interpolation(wrapped: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
    if "interpolation" in kwargs and "method" not in kwargs:
        kwargs["method"] = kwargs.pop("interpolation")
    return wrapped(*args, **kwargs)
