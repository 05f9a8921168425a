"""One sheet of an Excel or OpenDocument workbook. Calamine holds the whole sheet in memory."""

from __future__ import annotations

import functools
import itertools
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from typing import IO
from xml.etree import ElementTree

import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from estkit.errors import UsageError, listing, printable, suggestion, warn_once
from estkit.formats import layout, limits, names, plain, streams
from estkit.formats.chunk import Chunk, Source, listed_place
from estkit.formats.layout import RawRow

_Rows = Iterator[tuple[int, list[object]]]

_CHUNK_CELLS = 2**18
_TOP_ROWS = 250
_FAILED_CELL = re.compile(
    rb"<c (?P<attributes>[^>]*)>(?:<f[^>]*>(?:[^<]*</f>)?)?<v>(?P<error>#[\w/!?]{1,20})<"
    rb"|<c (?P<pending>[^>]*)><f>[^<]*</f>(?:<v ?/>|<v></v>|</c>)"
)


def read(source: Source) -> Iterator[Chunk]:
    """The rows below the header, with each cell in its own type."""
    with streams.open_seekable(source.path) as file:
        try:
            _check_size(file, source)
            file.seek(0)
            sheet = _sheet(CalamineWorkbook.from_filelike(file), source)
            failed = _failed_rows(file, sheet.name, source) if sheet else set()
        except (CalamineError, ElementTree.ParseError, zipfile.BadZipFile, zlib.error) as error:
            raise UsageError(
                f"{source.name} cannot be read as a workbook ({printable(str(error))[:100]}). "
                "Save it from Excel again with no password, or save the sheet as CSV."
            ) from None
    if sheet is None:
        return
    top = list(itertools.islice(_rows(sheet, source.options.skip_rows or 0), _TOP_ROWS))
    found = layout.of_records([_record(*row) for row in top], source)
    if found is None:
        return
    ranges = sheet.merged_cell_ranges or ()
    if merged := [first for (first, _), _ in ranges if first >= found.lines_above]:
        warn_once(
            f"{source.name}, row {min(merged) + 1} has merged cells, of which all but the first "
            "are read as empty. Unmerge them and fill them in."
        )
    body = _rows(sheet, found.lines_above, failed)
    body = _with_blank_rows(body, source, source.expected.has_empty_examples(found.names))
    while batch := list(itertools.islice(body, max(_CHUNK_CELLS // sheet.width, 1))):
        numbers, values = zip(*batch, strict=True)
        columns = list(zip(*values, strict=True))
        for spare in columns[len(found.names) :]:
            if filled := [n for n, cell in zip(numbers, spare, strict=True) if cell is not None]:
                layout.warn_of_unnamed(source, f"row {filled[0]}")
        arrays = [plain.from_python(column) for column in columns[: len(found.names)]]
        place = functools.partial(listed_place, "row", numbers)
        has_header = found.has_header if numbers[0] <= top[-1][0] else None
        yield Chunk(source, pa.table(arrays, found.names), place, has_header=has_header)


def _check_size(file: IO[bytes], source: Source) -> None:
    if not zipfile.is_zipfile(file):
        return
    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > limits.WORKBOOK_BYTES:
            raise UsageError(
                f"{source.name} unpacks to more than the limit of {limits.WORKBOOK_BYTES:,} "
                "bytes. Save the sheet as CSV."
            )
        for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
            with archive.open(name) as part:
                _refuse_far_cells(part.read(4096), source)


def _failed_rows(file: IO[bytes], sheet: str, source: Source) -> set[int]:
    """The numbers of an .xlsx sheet's rows with a failed formula, which Calamine reads as empty."""
    rows, failures = set[int](), set[str]()
    for xml in _sheet_xml(file, sheet):
        for cell in _FAILED_CELL.finditer(xml) if b't="e"' in xml or b"<f>" in xml else ():
            attributes = cell["attributes"] or cell["pending"]
            if b't="e"' in attributes if cell["error"] else b't="str"' not in attributes:
                failures.add((cell["error"] or b"a formula with no value").decode())
                rows.update(map(int, re.findall(rb'\br="[A-Z]+(\d+)"', attributes)))
    if failures:
        warn_once(
            f"{source.name} has spreadsheet errors, which are read as missing: "
            f"{listing(sorted(failures))}. Correct the formulas, and save it from Excel."
        )
    return rows


def _sheet_xml(file: IO[bytes], sheet: str) -> Iterator[bytes]:
    """In blocks of whole rows. There are none unless the file is an .xlsx."""
    if not zipfile.is_zipfile(file):
        return
    with zipfile.ZipFile(file) as archive:
        indexes = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
        if not set(indexes) <= set(archive.namelist()):
            return
        book, links = (ElementTree.fromstring(archive.read(name)) for name in indexes)
        entry = next(each for each in book.iterfind("*/{*}sheet") if each.get("name") == sheet)
        (link,) = (value for key, value in entry.items() if key.endswith("}id"))
        target = next(each.get("Target", "") for each in links if each.get("Id") == link)
        with archive.open("xl/" + target.lstrip("/").removeprefix("xl/")) as part:
            rest = b""
            while block := part.read(streams.BLOCK_BYTES):
                rows, _, rest = (rest + block).rpartition(b"row>")
                yield rows


def _refuse_far_cells(xml: bytes, source: Source) -> None:
    """Refuses a sheet that spans too many cells, since Calamine allocates even empty ones."""
    if last := re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', xml):
        width = functools.reduce(lambda count, letter: 26 * count + letter - 64, last[1], 0)
        if width * int(last[2]) > limits.SHEET_CELLS:
            raise UsageError(
                f"{source.name} has a sheet that reaches {(last[1] + last[2]).decode()}, beyond "
                f"the limit of {limits.SHEET_CELLS:,} cells. Delete the rows and columns outside "
                "the table, or save the sheet as CSV."
            )


def _sheet(book: CalamineWorkbook, source: Source) -> CalamineSheet | None:
    """The sheet that was named, else the first with an expected column, else the first in use."""
    if (wanted := source.options.sheet) is not None:
        numbered = {str(number): name for number, name in enumerate(book.sheet_names, 1)}
        name = names.match([wanted], book.sheet_names).get(wanted) or numbered.get(wanted)
        if name is None:
            hint = suggestion(wanted, book.sheet_names)
            raise UsageError(f"{source.name} has no sheet {wanted!r} (--sheet). {hint}")
        return book.get_sheet_by_name(name)
    visible = [
        each.name
        for each in book.sheets_metadata
        if each.visible == SheetVisibleEnum.Visible and each.typ == SheetTypeEnum.WorkSheet
    ]
    chosen, used, best = None, [], -1
    for sheet in filter(lambda each: each.height, map(book.get_sheet_by_name, visible)):
        used.append(sheet.name)
        top = (map(str, row) for _, row in itertools.islice(_rows(sheet, 0), 50))
        fit = max((len(names.match(source.expected.names, row)) for row in top), default=0)
        if fit > best:
            chosen, best = sheet, fit
    if chosen and len(used) > 1:
        warn_once(
            f"{source.name} has the sheets {listing(used)}; reading {chosen.name!r}. "
            "To read another, pass --sheet."
        )
    return chosen


def _rows(sheet: CalamineSheet, skip: int, failed: Collection[int] = ()) -> _Rows:
    """The rows that are not blank, with their numbers. Those that `failed` only look blank."""
    for number, row in enumerate(sheet.iter_rows() if sheet.height else (), 1):
        is_filled = any(not isinstance(cell, str) or cell.strip() for cell in row)
        if number > skip and (is_filled or number in failed):
            yield number, [_value(cell) for cell in row]


def _with_blank_rows(rows: _Rows, source: Source, are_examples: bool) -> _Rows:
    """Blank rows between others are treated as they would be if the sheet were saved as CSV."""
    following = None
    for number, row in rows:
        if blanks := range(following or number, number):
            if are_examples:
                yield from ((blank, list[object]([None] * len(row))) for blank in blanks)
            else:
                warn_once(f"{source.name}: skipped blank rows between the others.")
        yield number, row
        following = number + 1


def _value(cell: object) -> object:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)  # A sheet has only one type of number.
    return None if cell == "" else cell


def _record(number: int, row: Sequence[object]) -> RawRow:
    return RawRow(number - 1, number, ["" if cell is None else str(cell) for cell in row])
