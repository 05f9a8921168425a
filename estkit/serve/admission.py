"""Reads requests' bodies, within the limits on each and on all that wait."""

from __future__ import annotations

import asyncio
import zlib
from typing import TYPE_CHECKING

from estkit.errors import UsageError
from estkit.serve.codec import HttpError
from estkit.serve.settings import Settings

if TYPE_CHECKING:
    from starlette.requests import Request

_GZIP = 16 + zlib.MAX_WBITS
# A body up to this size takes the place of uploads that are unfinished, if the queue is full.
_SMALL_BYTES = 1 << 20


class RequestQueue:
    """Counts the requests that hold a `QueueSlot`, and their bytes."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.requests = self.bytes = 0
        # The unfinished uploads, as an ordered set with the longest silent first.
        self.arriving: dict[QueueSlot, None] = {}


class QueueSlot:
    """One request's share of the queue, from its body's first bytes until it is closed."""

    def __init__(self, queue: RequestQueue, request: Request) -> None:
        self._queue, self._settings, self._request = queue, queue.settings, request
        self._is_taken = self._is_evicted = False
        self._bytes = self._declared = 0
        self._body = bytearray()

    async def body(self) -> bytes:
        headers = dict(self._request.scope["headers"])
        self._declared = int(headers.get(b"content-length", 0))
        self._uploads_to_evict(self._declared)
        seconds = self._settings.read_seconds
        self._reading = asyncio.create_task(self._received())
        try:
            body = await asyncio.wait_for(self._reading, seconds or None)
        except asyncio.CancelledError:
            if not self._is_evicted:
                raise
            message = "The queue is full, and this upload gave way to a small request. Try again."
            raise HttpError(503, message, {"retry-after": "1", "connection": "close"}) from None
        except asyncio.TimeoutError:
            message = f"The body did not arrive within {seconds:g} seconds (--read_seconds)."
            raise HttpError(408, message, {"connection": "close"}) from None
        return self._unzipped(body) if b"gzip" in headers.get(b"content-encoding", b"") else body

    async def _received(self) -> bytes:
        while (message := await self._request.receive())["type"] == "http.request":
            self._queue.arriving.pop(self, None)
            self._body += message.get("body", b"")
            self._hold(len(self._body))
            if not message.get("more_body"):
                body, self._body = bytes(self._body), bytearray()
                return body
            self._queue.arriving[self] = None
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
        for other in self._uploads_to_evict(size):
            other._is_evicted = True
            other._reading.cancel()
            other.close()
        self._queue.requests += not self._is_taken
        self._queue.bytes += size - self._bytes
        self._is_taken, self._bytes = True, size

    def close(self) -> None:
        self._queue.arriving.pop(self, None)
        self._queue.requests -= self._is_taken
        self._queue.bytes -= self._bytes
        self._is_taken, self._bytes = False, 0
        self._body.clear()

    def _uploads_to_evict(self, size: int) -> list[QueueSlot]:
        """The unfinished uploads to drop so that `size` bytes fit. Refuses if it cannot."""
        settings, queue = self._settings, self._queue
        if size > settings.max_body_bytes:
            raise HttpError(
                413, f"The body is over {settings.max_body_bytes:,} bytes (--max_body_bytes)."
            )
        extra_requests = queue.requests + (not self._is_taken) - settings.max_queue
        extra_bytes = queue.bytes + size - self._bytes - settings.max_queue_bytes
        others = iter(queue.arriving if max(size, self._declared) <= _SMALL_BYTES else ())
        found = []
        while extra_requests > 0 or extra_bytes > 0:
            if (other := next(others, None)) is None:
                if extra_requests > 0:
                    raise _busy(f"{settings.max_queue:,} requests (--max_queue)")
                raise _busy(f"{settings.max_queue_bytes:,} bytes (--max_queue_bytes)")
            found.append(other)
            extra_requests, extra_bytes = extra_requests - 1, extra_bytes - other._bytes
        return found


def _busy(limit: str) -> HttpError:
    return HttpError(503, f"The queue is full, at {limit}. Try again.", {"retry-after": "1"})
