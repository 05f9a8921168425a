"""Has TensorFlow's servers listen only where their task's address says.

They have no authentication, and whoever reaches one can run code.
"""

from __future__ import annotations

import contextlib
import ipaddress
import os
import sys
import threading
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import wrapt

from estkit.bridge import ports
from estkit.errors import UsageError

_VARIABLE = "ESTKIT_LISTEN"
_OPEN_ALL = (
    f"{_VARIABLE}=0.0.0.0 opens the port on every address. Whoever reaches it can run code, so "
    "use a firewall."
)
_CHOOSE = f"Correct the task's address, or set {_VARIABLE} to the one to listen on. {_OPEN_ALL}"
_EAGER_OPENERS = (
    "TFE_EnableCollectiveOps",
    "TFE_ContextSetServerDef",
    "TFE_ContextSetServerDefWithTimeoutAndRetries",
)
_PATCHING = threading.RLock()  # Or one thread could undo the patch under another.


def confine_all(_: ModuleType) -> None:
    """For the rest of the process, a server is confined or is refused."""
    wrapt.wrap_function_wrapper("tensorflow.python.client.pywrap_tf_session", "TF_NewServer", _open)
    for name in _EAGER_OPENERS:
        wrapt.wrap_function_wrapper("tensorflow.python.pywrap_tfe", name, _open_eagerly)


@contextlib.contextmanager
def confining() -> Iterator[None]:
    """Confines each `tf.distribute.Server` that is made in the block, for as long as it lasts."""
    from tensorflow.python.client import pywrap_tf_session

    with _PATCHING:
        original = pywrap_tf_session.TF_NewServer
        wrapt.wrap_function_wrapper(pywrap_tf_session, "TF_NewServer", _open)
        try:
            yield
        finally:
            pywrap_tf_session.TF_NewServer = original


def repair_training(training: ModuleType) -> None:
    """Confines the server of `train_and_evaluate`, without a strategy and with one."""
    from tensorflow.python.distribute import distribute_coordinator
    from tensorflow.python.eager import context

    def start(wrapped: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
        with confining():
            return wrapped(*args, **kwargs)

    def coordinate(wrapped: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
        eager = context.context_safe()
        if eager and (definition := eager._collective_ops_server_def):
            port, addresses = _listen_addresses(definition)  # The user's strategy has opened it.
            if addresses:
                ports.confine(port, addresses)
        return wrapped(*args, **kwargs)

    wrapt.wrap_function_wrapper(training, "_TrainingExecutor._start_std_server", start)
    wrapt.wrap_function_wrapper(distribute_coordinator, "_run_std_server", start)
    wrapt.wrap_function_wrapper(distribute_coordinator, "run_distribute_coordinator", coordinate)


def _open(wrapped: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
    """Confines a new server's port, between its being bound and its being served."""
    port, addresses = _listen_addresses(_definition(args))
    if not addresses:
        return wrapped(*args, **kwargs)
    before = ports.wildcard_ports()
    server = wrapped(*args, **kwargs)
    for each in {port} if port else ports.wildcard_ports() - before:
        ports.confine(each, addresses)
    return server


def _open_eagerly(wrapped: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
    """Refuses an eager server that needs confining: it serves before Python can intervene."""
    port, addresses = _listen_addresses(_definition(args))
    if addresses:
        raise UsageError(
            f"In eager mode TensorFlow cannot be kept from opening port {port} on every address. "
            f"Call tf.compat.v1.disable_eager_execution() before making the strategy. {_OPEN_ALL}"
        )
    return wrapped(*args, **kwargs)


def _definition(arguments: tuple[object, ...]) -> Any:
    from tensorflow.core.protobuf.tensorflow_server_pb2 import ServerDef

    return ServerDef.FromString(next(each for each in arguments if isinstance(each, bytes)))


def _listen_addresses(definition: Any) -> tuple[int, set[ports.Address]]:
    """A server's port, and the addresses that it may listen on. An empty set means all."""
    tasks = {(job.name, i): at for job in definition.cluster.job for i, at in job.tasks.items()}
    if (own := tasks.get((definition.job_name, definition.task_index))) is None:
        return 0, set()  # TensorFlow refuses this.
    host, _, port = own.rpartition(":")
    if not (host and port.isdecimal()):
        raise UsageError(f'A task\'s address must be "host:port", not {own!r}.')
    chosen = os.environ.get(_VARIABLE)
    name = (chosen or host).strip("[]")
    if not (addresses := ports.own_addresses(name)):
        raise UsageError(f"Cannot listen on {name!r}, which is not this machine. {_CHOOSE}")
    if any(address.is_unspecified for address in addresses):
        return 0, set()
    if sys.platform != "linux":
        raise UsageError(f"Only on Linux can TensorFlow's port be kept to {name}. {_OPEN_ALL}")
    # Debian gives a machine's own name a loopback address. The cluster would wait for ever.
    is_hidden = all(each.is_loopback for each in addresses) and not _means_loopback(host)
    peers = {each.rpartition(":")[0] for each in tasks.values()} - {host}
    if is_hidden and not chosen and not all(map(_means_loopback, peers)):
        raise UsageError(
            f"On this machine {name!r} is {min(map(str, addresses))}, which the cluster's other "
            f"machines cannot reach. {_CHOOSE}"
        )
    return definition.port or int(port), addresses


def _means_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"
