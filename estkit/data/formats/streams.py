"""A file's bytes, unpacked, and its text, in blocks of whole lines."""

from __future__ import annotations

import codecs
import contextlib
import gzip
import io
import itertools
import re
import zlib
from collections.abc import Iterator
from typing import IO, cast

from estkit.data import limits
from estkit.data.notices import warn_once
from estkit.errors import UsageError

BLOCK_BYTES = 2**20

_MARKS = (  # UTF-32 goes first: its little-endian mark starts with that of UTF-16.
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
    ((codecs.BOM_UTF8,), "utf-8"),
)


def is_gzipped(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(2) == b"\x1f\x8b"


@contextlib.contextmanager
def open_bytes(path: str) -> Iterator[IO[bytes]]:
    try:
        with gzip.open(path) if is_gzipped(path) else open(path, "rb") as file:
            yield cast(IO[bytes], file)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UsageError(
            f"{path} is a damaged or unfinished gzip file ({error}). Copy or compress it again."
        ) from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror or error}.") from None


def evident_encoding(head: bytes) -> str | None:
    """The encoding that a byte-order mark shows, or the zero bytes of UTF-16 without one."""
    for marks, encoding in _MARKS:
        if head.startswith(marks):
            return encoding
    even, odd = head[:512:2].count(0), head[1:512:2].count(0)
    if max(even, odd) > len(head[:512]) / 6 + 10 * min(even, odd):
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _guess_encoding(raw: bytes, path: str) -> str:
    """UTF-8, unless the bytes look like Western text in a one-byte encoding."""
    lenient = codecs.getincrementaldecoder("utf-8")("replace").decode(raw)
    invalid = lenient.count("\ufffd") - raw.count("\ufffd".encode())
    valid = len(lenient) - len(lenient.encode("ascii", "ignore")) - invalid
    # Western words have an accent here and there. Other scripts give long runs of high bytes.
    if valid >= invalid or sum(map(len, re.findall(rb"[\x80-\xff]{3,}", raw))) > invalid / 4:
        return "utf-8"
    warn_once(f"{path} is not UTF-8; reading it as Latin-1. If it is not that, pass --encoding.")
    return "cp1252"


def _as_latin_1(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("latin-1"), error.end


# Windows-1252, which "Latin-1" files are in practice, leaves five of Latin-1's bytes undefined.
codecs.register_error("estkit.latin-1", _as_latin_1)


def _decoded(path: str, encoding: str | None) -> Iterator[str]:
    """The text, with every line end as LF. ASCII needs no decision, so that waits until needed."""
    decoder = None
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    line = 1
    with open_bytes(path) as file:
        raw = file.read(BLOCK_BYTES)
        encoding = encoding or evident_encoding(raw)
        while True:
            if encoding is None and not raw.isascii():
                raw += file.readline(BLOCK_BYTES)
                encoding = _guess_encoding(raw, path)
            if encoding and decoder is None:
                errors = "estkit.latin-1" if encoding == "cp1252" else "strict"
                decoder = codecs.getincrementaldecoder(encoding)(errors)
            try:
                text = decoder.decode(raw, final=not raw) if decoder else raw.decode("ascii")
            except UnicodeError as error:
                line += raw[: getattr(error, "start", 0)].count(b"\n")
                raise UsageError(
                    f"{path}, line {line}: the text is not valid {encoding}. Save the file as "
                    "UTF-8, or pass its --encoding, such as latin-1, cp1251, shift_jis or gb18030."
                ) from None
            text = newlines.decode(text, final=not raw)
            yield text.removeprefix("\ufeff") if line == 1 else text
            if not raw:
                return
            line += text.count("\n")
            raw = file.read(BLOCK_BYTES)


def line_blocks(path: str, encoding: str | None, skip: int = 0) -> Iterator[tuple[int, str]]:
    """Yields blocks that end in a line break, each with the number of its first line."""
    line, pending = 1, ""
    for text in itertools.chain(_decoded(path, encoding), [None]):
        if text is None:
            text = "\n" if pending else ""
        whole, newline, rest = text.rpartition("\n")
        if len(pending) > limits.ROW_CHARACTERS:
            raise UsageError(
                f"{path}, line {line} exceeds the limit of {limits.ROW_CHARACTERS:,} characters "
                "a row. Shorten it, or put each example on a line of its own."
            )
        if not newline:
            pending += rest
            continue
        block, pending = pending + whole + newline, rest
        count = block.count("\n")
        skipped = min(max(skip + 1 - line, 0), count)
        if skipped < count:
            yield line + skipped, block.split("\n", skipped)[-1]
        line += count
