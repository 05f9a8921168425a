"""Checks a delimited file's quotation marks, since a stray one makes any parser swallow rows."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from estkit.errors import UsageError, warn_once
from estkit.formats import limits
from estkit.formats.cells import show
from estkit.formats.chunk import Source
from estkit.formats.layout import QUOTED_TEXT, Layout


class Quoting:
    """Cuts text into runs of whole rows. The first quoted-looking field settles what quotes are."""

    def __init__(self, source: Source, layout: Layout) -> None:
        self._path = source.name
        self._layout = layout
        given = source.options.quoting
        self._quoted = None if given is None else given == "standard"
        delimiter = f"\\x{ord(layout.delimiter):02x}"
        stop = rf"{delimiter}\n"
        pad = "" if layout.delimiter == " " else " *"
        opened = f'"{QUOTED_TEXT}'
        field = rf'{pad}(?:{opened}"{pad}|[^" {stop}][^{stop}]*)?'
        self._quoted_field = re.compile(rf'(?<![^{stop}]){pad}({opened}"){pad}(?=[{stop}])')
        # These are for RE2, whose time stays linear when a quotation mark is never closed.
        self._opening = rf'(?:\A|[{stop}]){pad}"'
        self._padded = rf'(?:\A|[{stop}]) +"'
        self._sound_rows = rf"\A(?:(?:{field}{delimiter})*{field}\n)*"
        self._unfinished_row = rf"\A(?:{field}{delimiter})*{pad}{opened}\z"

    def whole_rows(self, blocks: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str, bool]]:
        """Yields the first line's number, the text, and whether to parse it with quoting."""
        line, pending = 0, list[str]()
        for first_line, block in blocks:
            if sum(map(len, pending)) > limits.ROW_CHARACTERS:
                break
            if pending and '"' not in block.replace('""', ""):
                pending.append(block)
                continue
            line, text = line if pending else first_line, "".join([*pending, block])
            unquoted = self._quoted is False or '"' not in text
            if unquoted or not _matches(data := _bytes(text), self._opening):
                yield line, text, False
                continue
            rest = pc.replace_substring_regex(data, self._sound_rows, "")[0].as_py().decode()
            end = len(text) - len(rest)
            broken = bool(rest) and not _matches(_bytes(rest), self._unfinished_row)
            if self._quoted is None and self._marks_are_text(text, end, broken):
                if rest and self._layout.delimiter != "\t":
                    place = line + text.count("\n", 0, end)
                    warn_once(
                        f"{self._path}, line {place}: a quoted field is not closed, so quotation "
                        "marks are read as text. To say that they are, pass --quoting none."
                    )
                self._quoted, pending = False, []
                yield line, text, False
                continue
            if end:
                self._quoted = True
                # Arrow takes a quotation mark for text if a space precedes it.
                padded = self._layout.delimiter != " " and _matches(data, self._padded)
                rows = self._quoted_field.sub(r"\1", text[:end]) if padded else text[:end]
                yield line, rows, True
            line, pending = line + text.count("\n", 0, end), [rest] if rest else []
            if broken:
                break
        if pending:
            raise UsageError(
                f"{self._path}, line {line}: a quoted field is not closed where it ends: "
                f"{show(pending[0].partition(chr(10))[0])}\nClose it and double any quotation mark "
                "inside, or pass --quoting none if quotation marks are ordinary text in this file."
            )

    def _marks_are_text(self, text: str, end: int, broken: bool) -> bool:
        """Whether quoting fails or joins lines, though each line is a whole row without it."""
        delimiter, width = self._layout.delimiter, self._layout.width
        if end == len(text) and delimiter != "\t":
            return False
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


def _bytes(text: str) -> pa.Array:
    return pa.array([text.encode(errors="replace")], pa.binary())


def _matches(data: pa.Array, pattern: str) -> bool:
    return pc.match_substring_regex(data, pattern)[0].as_py()
