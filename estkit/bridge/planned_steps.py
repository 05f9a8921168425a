"""How many steps the present call of `Estimator.train` is to take. A model_fn is not told."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import importlib
from collections.abc import Callable, Iterator
from typing import Any

_ESTIMATOR = "tensorflow_estimator.python.estimator.estimator"

_Plan = Callable[[], int | None]
_plan: contextvars.ContextVar[_Plan] = contextvars.ContextVar("plan", default=lambda: None)


def current() -> int | None:
    """An upper limit, since the input or a hook may end the run first. None if there is none."""
    return _plan.get()()


@contextlib.contextmanager
def planning(plan: _Plan) -> Iterator[None]:
    token = _plan.set(plan)
    try:
        yield
    finally:
        _plan.reset(token)


@functools.cache
def watch_train() -> None:
    """Has `Estimator.train` announce its `steps`, or what is left of its `max_steps`."""
    module: Any = importlib.import_module(_ESTIMATOR)
    stock_train = module.Estimator.train

    @functools.wraps(stock_train)
    def train(
        self: Any,
        input_fn: Any,
        hooks: Any = None,
        steps: int | None = None,
        max_steps: int | None = None,
        saving_listeners: Any = None,
    ) -> Any:
        def plan() -> int | None:
            if max_steps is None:
                return steps or outer()
            return max_steps - int(module._load_global_step_from_checkpoint_dir(self.model_dir))

        outer = _plan.get()
        with planning(plan):
            return stock_train(self, input_fn, hooks, steps, max_steps, saving_listeners)

    module.Estimator.train = train
