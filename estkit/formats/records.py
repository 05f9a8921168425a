"""Delimited text as rows with their lines, which Arrow does not report. For samples and messages.

The csv module would need its field size limit raised, for the whole process.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

QUOTED_TEXT = r'[^"]*(?:""[^"]*)*'


class Record(NamedTuple):
    """One row, with the number of lines above it and the number down to its end."""

    start: int
    end: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def records(text: str, delimiter: str, quoted: bool) -> Iterator[Record]:
    """A blank line has no cells. A quotation mark that is never closed takes the rest."""
    pad = "" if delimiter == " " else " *"
    field = re.compile(rf'{pad}(?:"({QUOTED_TEXT})"?)?([^{re.escape(delimiter)}\n]*)(\n|\Z)?')
    line = position = 0
    while position < len(text):
        end = text.find("\n", position) + 1 or len(text)
        row = text[position:end].removesuffix("\n")
        if quoted and '"' in row:
            cells, end = [], position
            while found := field.match(text, end):
                cells.append((found[1] or "").replace('""', '"') + found[2])
                end = found.end() + (found[3] is None)
                if found[3] is not None:
                    break
        else:
            cells = [cell.lstrip(" ") for cell in row.split(delimiter)] if row else []
        lines = text.count("\n", position, end - 1) + 1
        yield Record(line, line + lines, cells)
        line, position = line + lines, end


def single_spaced(text: str, quoted: bool) -> str:
    """A table that is aligned with spaces, with one between its fields and none around them."""
    kept = rf'((?<!\S)"{QUOTED_TEXT}")' if quoted and '"' in text else "((?!))"
    return re.sub(rf"(?m){kept}|^ +| +(?= |$)", r"\1", text)
