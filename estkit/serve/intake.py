"""Reads requests' bodies, within the limits on each and on all that wait."""

from __future__ import annotations

import asyncio
import zlib
from typing import TYPE_CHECKING, final

from estkit.errors import UsageError
from estkit.serve.refusal import Refusal
from estkit.serve.settings import Settings

if TYPE_CHECKING:
    from starlette.requests import Request

_GZIP = 16 + zlib.MAX_WBITS


@final
class Intake:
    """Counts the requests that hold a `Place`, and their bytes."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.requests = self.bytes = 0


@final
class Place:
    """One request's share of the queue, from its body's first bytes to the end of the block."""

    def __init__(self, intake: Intake, request: Request) -> None:
        self._intake, self._settings, self._request = intake, intake.settings, request
        self._is_taken = False
        self._bytes = 0

    def __enter__(self) -> Place:
        return self

    def __exit__(self, *_: object) -> None:
        self._intake.requests -= self._is_taken
        self._intake.bytes -= self._bytes

    async def body(self) -> bytes:
        headers = dict(self._request.scope["headers"])
        self._check(int(headers.get(b"content-length", 0)))
        seconds = self._settings.read_seconds
        try:
            body = await asyncio.wait_for(self._received(), seconds or None)
        except asyncio.TimeoutError:
            message = f"The body did not arrive within {seconds:g} seconds (--read_seconds)."
            raise Refusal(408, message, {"connection": "close"}) from None
        return self._unzipped(body) if b"gzip" in headers.get(b"content-encoding", b"") else body

    async def _received(self) -> bytes:
        body = bytearray()
        while (message := await self._request.receive())["type"] == "http.request":
            body += message.get("body", b"")
            self._hold(len(body))
            if not message.get("more_body"):
                return bytes(body)
        raise UsageError("The connection closed before the body had arrived.")

    def _unzipped(self, body: bytes) -> bytes:
        stream = zlib.decompressobj(_GZIP)
        try:
            plain = stream.decompress(body, self._settings.max_body_bytes + 1)
        except zlib.error as error:
            raise UsageError(f"The body is not valid gzip: {error}.") from None
        self._hold(len(plain))
        if not stream.eof:
            raise UsageError("The body is not valid gzip: it ends early.")
        return plain

    def _hold(self, size: int) -> None:
        self._check(size)
        self._intake.requests += not self._is_taken
        self._intake.bytes += size - self._bytes
        self._is_taken, self._bytes = True, size

    def _check(self, size: int) -> None:
        """Refuses the request if its body cannot grow to `size`."""
        settings, intake = self._settings, self._intake
        if size > settings.max_body_bytes:
            raise Refusal(
                413, f"The body is over {settings.max_body_bytes:,} bytes (--max_body_bytes)."
            )
        if not self._is_taken and intake.requests >= settings.max_queue:
            raise _busy(f"{settings.max_queue:,} requests (--max_queue)")
        if intake.bytes + size - self._bytes > settings.max_queue_bytes:
            raise _busy(f"{settings.max_queue_bytes:,} bytes (--max_queue_bytes)")


def _busy(limit: str) -> Refusal:
    return Refusal(503, f"The queue is full, at {limit}. Try again.", {"retry-after": "1"})
