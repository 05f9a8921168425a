"""Runs a step's ops on one thread where that is as quick as several.

Handing a small op to another thread takes longer than running it. The results are the same bit for
bit, so the choice can go by the clock and need not be stored.
"""

from __future__ import annotations

import itertools
import statistics
import time
from collections.abc import Callable, Iterator, Mapping

import tensorflow as tf

from estkit.bridge.sessions import PreparedCall
from estkit.runtime.devices import has_gpu

POOL = 1

_CALLS_BEFORE_TRIAL = 100
_TURNS, _CALLS_A_TURN = 3, 8
# A longer step is mostly large ops, and preparing it a second time is costly.
_LONGEST_SECONDS = 0.03
# Where batches differ in size, as those of text do, a trial would compare the batches.
_MOST_UNEVENNESS = 1.25
_ALLOWANCE = 1.05


def add_pool(config: tf.estimator.RunConfig) -> bool:
    """Gives a local run on CPUs the pool `POOL`, and idle threads that sleep instead of spinning.

    A run that has pools of its own is left as it is.
    """
    pools = config.session_config.session_inter_op_thread_pool
    if pools or config.master or config.train_distribute or has_gpu():
        return False
    pools.add()
    # The caller's own thread would not do: unlike a pool's, it keeps denormal numbers.
    pools.add(num_threads=1)
    config.session_config.experimental.disable_thread_spinning = True
    return True


def fastest_of(usual: PreparedCall, prepare_single: Callable[[], PreparedCall]) -> PreparedCall:
    """A call that times both variants in turns, and from then on uses the faster."""
    choices = _choices(usual, prepare_single)
    return lambda: next(choices)()


def _choices(
    usual: PreparedCall, prepare_single: Callable[[], PreparedCall]
) -> Iterator[PreparedCall]:
    chosen, first = usual, _Timed(usual)
    yield from [first] * _CALLS_BEFORE_TRIAL
    if first.seconds() <= _LONGEST_SECONDS and first.unevenness() <= _MOST_UNEVENNESS:
        many, one = _Timed(usual), _Timed(prepare_single())
        yield from ([one] * _CALLS_A_TURN + [many] * _CALLS_A_TURN) * _TURNS
        if one.seconds() <= _ALLOWANCE * many.seconds():
            chosen = one.call
    while True:
        yield chosen


class _Timed:
    def __init__(self, call: PreparedCall) -> None:
        self.call = call
        self._times: list[float] = []

    def __call__(self) -> Mapping[str, object]:
        start = time.perf_counter()
        try:
            return self.call()
        finally:
            self._times.append(time.perf_counter() - start)

    def seconds(self) -> float:
        return statistics.median(self._times)

    def unevenness(self) -> float:
        """The median ratio of neighbouring calls' times, which a slow drift does not affect."""
        return statistics.median(max(pair) / min(pair) for pair in itertools.pairwise(self._times))
