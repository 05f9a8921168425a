"""SIGTERM and Ctrl-C as a request to stop at the next safe point."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import threading
from collections.abc import Iterator
from types import FrameType

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_UNWIND_SECONDS = 2.0


class StopRequest:
    """True once a signal has come. `signal` is then its number."""

    def __init__(self) -> None:
        self.signal: int | None = None

    def __bool__(self) -> bool:
        return self.signal is not None

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if self.signal is not None:
            raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)
        self.signal = number


@contextlib.contextmanager
def stop_signals() -> Iterator[StopRequest]:
    """Notes the first SIGTERM or Ctrl-C for the block to act on. A second one stops at once.

    Nested blocks share one request. Only the main thread can take signals over: in any other,
    the request stays false unless the main thread is inside such a block.
    """
    current = signal.getsignal(signal.SIGTERM)
    if isinstance(current, StopRequest):
        yield current
        return
    request = StopRequest()
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.enter_context(_exit_when_stuck())
            for number in _SIGNALS:
                previous = signal.signal(number, request)
                stack.callback(signal.signal, number, previous or signal.SIG_DFL)
        yield request


@contextlib.contextmanager
def _exit_when_stuck() -> Iterator[None]:
    """Python runs no handler while TensorFlow waits for a dead peer, so a thread counts too."""
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    unwound = threading.Event()

    def watch() -> None:
        count = 0
        with receiver:
            while number := receiver.recv(1):
                count += number[0] in _SIGNALS
                if count == 2 and not unwound.wait(_UNWIND_SECONDS):
                    os._exit(128 + number[0])

    threading.Thread(target=watch, name="estkit-signals", daemon=True).start()
    with sender:
        previous = signal.set_wakeup_fd(sender.fileno())
        try:
            yield
        finally:
            signal.set_wakeup_fd(previous)
            unwound.set()
