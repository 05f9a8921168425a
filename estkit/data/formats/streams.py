"""A file's bytes, unpacked, and its text, in blocks of whole lines."""

from __future__ import annotations

import codecs
import contextlib
import gzip
import io
import itertools
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from typing import IO, TypeAlias, cast

import charset_normalizer

from estkit.data import limits
from estkit.data.notices import warn_once
from estkit.errors import UsageError, printable

BLOCK_BYTES = 2**20

# Texts that end in a line break, each with the number of its first line.
Blocks: TypeAlias = Iterator[tuple[int, str]]

# ASCII in UTF-16 is also valid UTF-8, but for a zero byte beside the first line break.
_WIDE = re.compile(rb"[^\r\n]*(\0[\r\n]|[\r\n]\0)")
_WIDE_ENCODINGS = ["utf_16", "utf_32", "utf_16_le", "utf_16_be", "utf_8"]
_LONE_ACCENTS = re.compile(rb"(?<![\x80-\xff])[\x80\x84-\xff]{1,2}(?![\x80-\xff])")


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


def _encoding(raw: bytes, path: str) -> str:
    """The encoding of a file whose first block that is not plain ASCII is `raw`."""
    if _WIDE.match(raw) or raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        sample, candidates = raw[: 2**14], _WIDE_ENCODINGS
        while len(sample) < len(raw) and any(0xD8 <= byte <= 0xDB for byte in sample[-2:]):
            sample = sample[:-4]  # It ends inside a surrogate pair.
    else:
        # Valid UTF-8 is never put to the vote, which symbols and mixed scripts can lose.
        line = next(line for line in io.BytesIO(raw) if not line.isascii())
        with contextlib.suppress(UnicodeError):
            codecs.utf_8_decode(line, "strict", len(raw) < BLOCK_BYTES)
            return "utf_8"
        # The vote is meant for prose. In a table, ASCII would drown another script, and a column
        # of £5 or sí would count as noise: so it gets the words at issue, with lone accents plain.
        words = (
            word for word in re.split(rb"[\x00-@\x8d\x8f\x90\x9d]+", raw) if not word.isascii()
        )
        sample = _LONE_ACCENTS.sub(b"e", b" ".join(itertools.islice(words, 1000))[: 2**14]) + b" "
        candidates = ["cp1252"]
    # Left to choose among all encodings, charset-normalizer misreads short Western files.
    best = charset_normalizer.from_bytes(sample, cp_isolation=candidates, threshold=0.5).best()
    if best and best.encoding == "cp1252":
        warn_once(f"{path} is not UTF-8; reading it as Latin-1. If it is not, pass --encoding.")
    return best.encoding if best else "utf_8"


def _decoded(path: str, encoding: str | None) -> Iterator[str]:
    """The text, with LF after every line. ASCII needs no decision, so that waits until needed."""
    decoder = None
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    line = 1
    with open_bytes(path) as file:
        while True:
            raw = file.read(BLOCK_BYTES)
            if encoding is None and (not raw.isascii() or (line == 1 and _WIDE.match(raw))):
                raw += file.read(4)  # A last byte alone could start a character of UTF-8.
                encoding = _encoding(raw, path)
            last = not cast(io.BufferedReader, file).peek(1)
            if encoding and decoder is None:
                # Windows-1252 lacks five of Latin-1's control codes, which files do hold.
                errors = "replace" if encoding == "cp1252" else "strict"
                decoder = codecs.getincrementaldecoder(encoding)(errors)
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


def line_blocks(path: str, encoding: str | None, skip: int = 0) -> Blocks:
    """The text after its first `skip` lines."""
    line, pending = 1, ""
    for text in _decoded(path, encoding):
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
        skipped = min(max(skip + 1 - line, 0), count)
        if skipped < count:
            yield line + skipped, block.split("\n", skipped)[-1]
        line += count


def numbered_lines(first: int, text: str) -> list[tuple[int, str]]:
    """The lines of a block that are not blank."""
    return [(number, line) for number, line in enumerate(text.split("\n"), first) if line.strip()]
