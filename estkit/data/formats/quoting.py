"""Checks a delimited file's quotation marks, since a stray one makes any parser swallow rows."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import final

from estkit.data import limits
from estkit.data.formats.chunk import Source
from estkit.data.formats.layout import Layout
from estkit.data.notices import warn_once
from estkit.data.values.cells import show
from estkit.errors import UsageError


@final
class Quoting:
    """Cuts text into runs of whole rows. The first quoted-looking field settles what quotes are."""

    def __init__(self, source: Source, layout: Layout) -> None:
        self._path = source.path
        self._layout = layout
        given = source.options.quoting
        self._quoted = None if given is None else given == "standard"
        stop = re.escape(layout.delimiter) + r"\n"
        pad = "" if layout.delimiter == " " else " *"
        opened = r'"[^"]*(?:""[^"]*)*'
        field = rf'(?:{pad}{opened}"{pad}|(?!{pad}")[^{stop}]*)'
        fields = rf"(?:{field}{re.escape(layout.delimiter)})*"
        self._opening = re.compile(rf'(?<![^{stop}]){pad}"')
        self._quoted_field = re.compile(rf'(?<![^{stop}]){pad}({opened}"){pad}(?=[{stop}])')
        self._rows = re.compile(rf'(?:[^"\n]*\n|{fields}{field}\n){{0,256}}')
        self._unfinished_row = re.compile(rf"{fields}{pad}{opened}")

    def whole_rows(self, blocks: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str, bool]]:
        """Yields the first line's number, the text, and whether to parse it with quoting."""
        line, pending = 0, ""
        for first_line, block in blocks:
            line, text = line if pending else first_line, pending + block
            if self._quoted is False or '"' not in text or not self._opening.search(text):
                yield line, text, False
                continue
            end = self._end_of_sound_rows(text)
            broken = end < len(text) and not self._unfinished_row.fullmatch(text, end)
            if self._quoted is None and self._marks_are_text(text, end, broken):
                self._quoted, pending = False, ""
                yield line, text, False
                continue
            if end:
                self._quoted = True
                yield line, self._unpadded(text[:end]), True
            line, pending = line + text.count("\n", 0, end), text[end:]
            if broken or len(pending) > limits.ROW_CHARACTERS:
                break
        if pending:
            raise UsageError(
                f"{self._path}, line {line}: a quoted field is not closed where it ends: "
                f"{show(pending.partition(chr(10))[0])}\nClose it and double any quotation mark "
                "inside, or pass --quoting none if quotation marks are ordinary text in this file."
            )

    def _end_of_sound_rows(self, text: str) -> int:
        end = 0
        while (rows := self._rows.match(text, end)) and rows.end() > end:
            end = rows.end()
        return end

    def _marks_are_text(self, text: str, end: int, broken: bool) -> bool:
        """Whether quoting fails or joins lines, though each line is a whole row without it."""
        delimiter, width = self._layout.delimiter, self._layout.width
        lines = [line for line in text.split("\n") if line.strip()]
        if any(line.count(delimiter) != width - 1 for line in lines):
            return False
        fields = self._quoted_field.findall(text)
        joined = sum("\n" in field for field in fields)
        if len(fields) - joined > max(len(lines) / 2, 2):
            return False  # Quoting is the rule here, and the odd field a mistake.
        if broken or (end < len(text) and width > 1):
            return True
        if joined and delimiter == "\t" and width > 1:
            warn_once(
                f"{self._path}: reading quotation marks as text, because every line is a whole "
                "row. If quoted fields do span lines, pass --quoting standard."
            )
            return True
        return False

    def _unpadded(self, text: str) -> str:
        """Arrow takes a quotation mark for text if a space precedes it."""
        delimiter = self._layout.delimiter
        padded = text.startswith(" ") or "\n " in text or f"{delimiter} " in text
        return self._quoted_field.sub(r"\1", text) if padded and ' "' in text else text
