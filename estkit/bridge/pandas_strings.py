"""Lets the stock `pandas_input_fn` read the string columns of pandas 3."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import Any

import wrapt


def repair(feeding_functions: ModuleType) -> None:
    """Hands Estimator's queues strings as Python objects, the one form that they know."""

    def enqueue(wrapped: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
        data, *rest = args
        if feeding_functions.HAS_PANDAS and isinstance(data, feeding_functions.pd.DataFrame):
            strings = feeding_functions.pd.StringDtype
            data = data.astype(
                {name: object for name, dtype in data.dtypes.items() if isinstance(dtype, strings)}
            )
            if isinstance(data.index.dtype, strings):
                data.index = data.index.astype(object)
        return wrapped(data, *rest, **kwargs)

    wrapt.wrap_function_wrapper(feeding_functions, "_enqueue_data", enqueue)
