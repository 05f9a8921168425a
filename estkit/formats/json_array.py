"""A JSON array of objects, rewritten as JSON Lines a block at a time, however it is indented."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterator, Sequence

from estkit.errors import UsageError
from estkit.formats import cells, json_lines, limits, streams
from estkit.formats.chunk import Chunk, Source

# The zeros and the marks are those of UTF-16 and UTF-32.
_START = re.compile(rb'[\s\xef\xbb\xbf\xfe\xff]*\[\s*(\{\s*["}]|\]\s*\Z)')
_SPACE = re.compile(r"[ \t\n]*")


def recognises(source: Source, head: bytes) -> bool:
    """Goes by bytes, since the whole file may be one line, and longer than a line may be."""
    return not source.options.delimiter and bool(_START.match(head.replace(b"\0", b"")))


def read(source: Source) -> Iterator[Chunk]:
    """A row for each object."""
    return json_lines.read_blocks(source, _blocks(source))


def _blocks(source: Source) -> Iterator[json_lines.Block]:
    done, size, objects, lines = 0, 0, list[str](), list[int]()
    for line, text in _objects(_Text(source)):
        objects.append(text.replace("\n", " ") + "\n")  # No JSON string holds a line break.
        lines.append(line)
        if (size := size + len(text)) >= streams.BLOCK_BYTES:
            yield "".join(objects), functools.partial(_place, done, lines)
            done, size, objects, lines = done + len(objects), 0, [], []
    yield "".join(objects), functools.partial(_place, done, lines)


def _place(before: int, lines: Sequence[int], row: int) -> str:
    return f"line {lines[row]}, object {before + row + 1}"


def _objects(text: _Text) -> Iterator[tuple[int, str]]:
    """The text of each, with the line on which it starts."""
    text.take("[")
    if text.peek() == "]":
        text.take("]")
    else:
        yield text.object()
        while text.take(",]") == ",":
            yield text.object()
    if text.peek():
        raise text.mistake("more follows the array's end")


class _Text:
    """A position in a file, of whose text only a block or an object is held."""

    def __init__(self, source: Source) -> None:
        self._name = source.name
        self._pieces = streams.decoded(source.path, source.options.encoding)
        self._decode = json.JSONDecoder().raw_decode
        self._text, self._at, self._line, self._objects = "", 0, 1, 0

    def peek(self) -> str:
        """The next character that is not a space, or "" at the end."""
        while True:
            if spaces := _SPACE.match(self._text, self._at):
                self._move(spaces.end())
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def take(self, expected: str) -> str:
        if not (found := self.peek()) or found not in expected:
            raise self.mistake(f"expected {' or '.join(map(repr, expected))}")
        self._at += 1
        return found

    def object(self) -> tuple[int, str]:
        if self.peek() != "{":
            raise self.mistake("expected an object")
        while True:
            try:
                end = self._decode(self._text, self._at)[1]
                break
            except (ValueError, RecursionError) as error:
                at, problem = getattr(error, "pos", self._at), getattr(error, "msg", str(error))
                # The block may have ended inside a string, or inside a word such as -Infinity.
                is_cut = problem.startswith("Unterminated") or len(self._text) - at < 12
                if is_cut and len(self._text) - self._at > limits.ROW_CHARACTERS:
                    raise self.mistake(
                        f"one exceeds the limit of {limits.ROW_CHARACTERS:,} characters"
                    ) from None
                if not (is_cut and self._read_more()):
                    self._move(at)
                    raise self.mistake(problem) from None
        found = self._line, self._text[self._at : end]
        self._move(end)
        self._objects += 1
        return found

    def mistake(self, problem: str) -> UsageError:
        rest = self._text[self._at : self._at + 100].partition("\n")[0]
        return UsageError(
            f"{self._name}, line {self._line}, object {self._objects + 1}: not a JSON "
            f"array of objects ({problem}): {cells.show(rest) if rest else 'the text ends'}\n"
            'Correct it to the form [{"a": 1}, {"a": 2}], or copy the file again if it is cut off.'
        )

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        if (piece := next(self._pieces, None)) is not None:
            self._text, self._at = self._text[self._at :] + piece, 0
        return piece is not None
