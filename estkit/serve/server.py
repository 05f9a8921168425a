"""The application on a socket, under uvicorn."""

from __future__ import annotations

import contextlib
import errno
import ipaddress
import logging
import signal
import socket
import threading
import urllib.parse
from typing import Any

from estkit.errors import UsageError, needing_extra, printable
from estkit.formats.files import PathLike
from estkit.serve.application import application
from estkit.serve.settings import Settings
from estkit.serve.versions import Versions

with needing_extra("serve"):
    import uvicorn
    from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

# Longer than proxies usually keep an idle connection, so that none is closed as it is reused.
_KEEP_ALIVE_SECONDS = 75
_MAX_HEADER_BYTES = 64 << 10

_log = logging.getLogger("estkit")


def run(model_dir: PathLike, **kwargs: Any) -> None:
    """Serves an export until SIGTERM or Ctrl-C, and then finishes the open requests.

    Args:
        model_dir: An export, a folder of numbered exports, or a model directory.
        kwargs: The fields of `Settings`.
    """
    with Server(model_dir, Settings.of(kwargs)) as server, contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            # uvicorn raises the signal again once it has drained, which would kill the process.
            before = signal.signal(signal.SIGTERM, lambda *_: server.stop())
            stack.callback(signal.signal, signal.SIGTERM, before)
        server.run()


class Server:
    """Holds the port and the model from its making to the end of its block."""

    def __init__(self, model_dir: PathLike, settings: Settings) -> None:
        with contextlib.ExitStack() as stack:
            # The port comes first, as loading takes seconds.
            self._socket = stack.enter_context(_listen(settings.host, settings.port))
            self._versions = Versions(model_dir, settings)
            stack.callback(self._versions.close)
            config = uvicorn.Config(
                application(self._versions, settings),
                http=_Connection,
                lifespan="off",
                ws="none",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                server_header=False,
                timeout_keep_alive=_KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=settings.drain_seconds,
            )
            self._uvicorn = uvicorn.Server(config)
            self._held = stack.pop_all()
        host, self.port = self._socket.getsockname()[:2]
        host = f"[{host}]" if ":" in host else host
        self.url = f"http://{host}:{self.port}/v1/models/{urllib.parse.quote(settings.name)}"

    def __enter__(self) -> Server:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def run(self) -> None:
        """Answers requests until `stop` is called."""
        model = self._versions.current
        export_dir = printable(str(model.export_dir))
        _log.info("Serving version %d, from %s, at %s", model.version, export_dir, self.url)
        self._uvicorn.run([self._socket])

    def stop(self) -> None:
        self._uvicorn.should_exit = True


class _Connection(HttpToolsProtocol):
    """uvicorn's faster parser, which by itself would keep headers of any length."""

    _header_bytes = 0

    def data_received(self, data: bytes) -> None:
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > _MAX_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers are over {_MAX_HEADER_BYTES:,} bytes.")

    def on_headers_complete(self) -> None:
        self._header_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)


def _listen(host: str, port: int) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise UsageError(f"Port {port} of {host} is in use. Choose another --port.") from None
        raise UsageError(f"Cannot listen on {host!r}, port {port}: {error}.") from None
    # Connections inherit this. Without it, each body waits 40 ms for its headers' acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    if not ipaddress.ip_address(address[0]).is_loopback:
        _log.warning(
            "The server has no authentication or encryption, and anyone who can reach %s can use "
            "the model. Put it behind a proxy that has both.",
            host,
        )
    return listener
