"""A file's bytes, unpacked, and its text, in blocks of whole lines."""

from __future__ import annotations

import codecs
import contextlib
import gzip
import io
import math
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from typing import IO, TypeAlias, cast

import charset_normalizer

from estkit.errors import UsageError, printable, warn_once
from estkit.formats import limits

BLOCK_BYTES = 2**20

# Texts that end in a line break, each with the number of its first line.
Blocks: TypeAlias = Iterator[tuple[int, str]]

# In order of preference. Left to choose among all, charset-normalizer misreads short Western files.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1", "utf_16_le", "utf_16_be"]
_CERTAIN = _ENCODINGS[:3]  # Bytes are not valid in these by chance, however odd their text.
_MOST_CHAOS = 0.6
_WHOLE_CHARACTER = re.compile(rb"[^\xd8-\xdb][\x00-\x7f]")  # As an ending, in each of them.


def is_gzipped(path: str) -> bool:
    """Whether the content is gzip, whatever the name."""
    with open(path, "rb") as file:
        return file.read(2) == b"\x1f\x8b"


@contextlib.contextmanager
def open_bytes(path: str, *, unpack: bool = True) -> Iterator[IO[bytes]]:
    """Opens a file, and reports a failure to read it as the user's mistake."""
    try:
        with gzip.open(path) if unpack and is_gzipped(path) else open(path, "rb") as file:
            yield cast(IO[bytes], file)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UsageError(
            f"{printable(path)} is a damaged or unfinished gzip file ({error}). "
            "Copy or compress it again."
        ) from None
    except OSError as error:
        raise UsageError(f"Cannot read {printable(path)}: {error.strerror or error}.") from None


@contextlib.contextmanager
def open_seekable(path: str) -> Iterator[IO[bytes]]:
    """For formats that are read from their end, where gzip cannot seek."""
    with open_bytes(path) as file:
        if not is_gzipped(path):
            yield file
            return
        with tempfile.TemporaryFile() as unpacked:
            shutil.copyfileobj(file, unpacked)
            unpacked.seek(0)
            yield unpacked


def _encoding(sample: bytes, path: str) -> str:
    """UTF-8 if nothing fits, so that decoding finds the line to report."""
    matches = charset_normalizer.from_bytes(
        sample, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    fitting = (
        name
        for match in matches
        for name in match.could_be_from_charset
        # Most runs of bytes pass for UTF-16, but a real line break there has a zero.
        if name in _CERTAIN
        or (match.chaos < _MOST_CHAOS and (b"\0" in sample or not name.startswith("utf")))
    )
    encoding = min(fitting, key=_ENCODINGS.index, default="utf_8")
    if not encoding.startswith("utf"):
        warn_once(f"{path} is not UTF-8; reading it as Latin-1. If it is not, pass --encoding.")
    return encoding


def decoded(path: str, encoding: str | None) -> Iterator[str]:
    """The text, with LF after every line. ASCII needs no decision, so that waits until needed."""
    decoder = None
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    line = 1
    with open_bytes(path) as file:
        while True:
            raw = file.read(BLOCK_BYTES)
            if encoding is None and not raw.isascii():
                for _ in range(1024):
                    if not _WHOLE_CHARACTER.fullmatch(raw[-2:]):
                        raw += file.read(4)
                encoding = _encoding(raw, path)
            last = not cast(io.BufferedReader, file).peek(1)
            if encoding and decoder is None:
                decoder = codecs.getincrementaldecoder(encoding)()
            try:
                text = decoder.decode(raw, final=last) if decoder else raw.decode("ascii")
            except UnicodeError as error:
                line += raw[: getattr(error, "start", 0)].count(b"\n")
                raise UsageError(
                    f"{printable(path)}, line {line} is not text in "
                    f"{codecs.lookup(str(encoding)).name}. Save the file as UTF-8, or pass its "
                    "--encoding, such as latin-1, cp1251, shift_jis or gb18030."
                ) from None
            text = newlines.decode(text, final=last)
            text = text.removeprefix("\ufeff") if line == 1 else text
            yield text + "\n" * (last and not text.endswith("\n"))
            if last:
                return
            line += text.count("\n")


def line_blocks(path: str, encoding: str | None, skip: int = 0, last: int | None = None) -> Blocks:
    """The text after its first `skip` lines, down to the line `last`."""
    line, pending = 1, ""
    for text in decoded(path, encoding):
        whole, newline, rest = text.rpartition("\n")
        if len(pending) > limits.ROW_CHARACTERS:
            raise UsageError(
                f"{printable(path)}, line {line} exceeds the limit of {limits.ROW_CHARACTERS:,} "
                "characters a row. Shorten it, or put each example on a line of its own."
            )
        if not newline:
            pending += rest
            continue
        block, pending = pending + whole + newline, rest
        count = block.count("\n")
        if last is not None and line + count > last + 1:
            count = last + 1 - line
            block = "".join(each + "\n" for each in block.split("\n", count)[:count])
        skipped = min(max(skip + 1 - line, 0), count)
        if skipped < count:
            yield line + skipped, block.split("\n", skipped)[-1]
        line += count
        if last is not None and line > last:
            return


def numbered_lines(first: int, text: str) -> list[tuple[int, str]]:
    """The lines of a block that are not blank."""
    return [(number, line) for number, line in enumerate(text.split("\n"), first) if line.strip()]
