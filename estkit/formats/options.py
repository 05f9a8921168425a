"""What a user may say about a file, where detection cannot tell or is wrong."""

import codecs
import csv
import dataclasses
import re
import shlex
from collections.abc import Iterable, Mapping

from estkit.errors import UsageError, listing
from estkit.formats.names import as_text, tidy
from estkit.options import documented, option

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
CHOICES = {
    "decimal": (".", ","),
    "quoting": ("standard", "none"),
    "date_order": ("dmy", "mdy", "ymd"),
}

# An "=" that is part of a comparison, as in "<=50K", does not separate the old label from the new.
_PAIR = re.compile(r"((?:\\.|[<>!]=|[<>!](?!=)|[^\\=<>!])+)=((?:\\.|[^\\,])+)(?:,|\Z)", re.DOTALL)


def parse_label_map(text: str) -> dict[str, str]:
    """Reads `old=new,old=new`. A backslash makes the next `=`, `,` or backslash part of a label.

    >>> parse_label_map(">50K.=>50K,Yes=yes")
    {'>50K.': '>50K', 'Yes': 'yes'}
    """
    mapping: dict[str, str] = {}
    position = 0
    while position < len(text):
        pair = _PAIR.match(text, position)
        old, new = (
            (re.sub(r"\\(.)", r"\1", side).strip() for side in pair.groups()) if pair else ("", "")
        )
        if not (pair and old and new):
            raise UsageError(
                f"--label_map takes 'old=new,old=new', and {text[position:]!r} is no such pair. "
                "Put a backslash before an '=' or ',' that belongs to a label."
            )
        if mapping.setdefault(old, new) != new:
            raise UsageError(f"--label_map maps {old!r} to both {mapping[old]!r} and {new!r}.")
        position = pair.end()
    return mapping


def _markers(given: object) -> tuple[str, ...]:
    """From words and numbers, or from `a,b`, where a marker that has a comma is in quotes."""
    if isinstance(given, str):
        given = next(csv.reader([" ".join(given.splitlines())], skipinitialspace=True), [])
    listed = given if isinstance(given, Iterable) else [given]
    return tuple(sorted({tidy(str(each)) for each in listed if each is not None}))


@documented
@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """How to read a file. Whatever is left as None is detected, file by file."""

    column_names: tuple[str, ...] | None = option(
        "The names for a file with no header: a,b,c. A first row that repeats them is a header."
    )
    delimiter: str | None = option("One character, or tab, space, comma or semicolon.")
    encoding: str | None = option("A Python codec name, such as utf-8 or cp1251.")
    decimal: str | None = option("The decimal mark: '.' or ','.")
    quoting: str | None = option("'standard', or 'none' if quotation marks are ordinary text.")
    date_order: str | None = option("'dmy', 'mdy' or 'ymd', for dates such as 01/02/24.")
    skip_rows: int | None = option("The number of lines above the table.")
    label_map: Mapping[str, str] = option(
        "Labels to replace as they are read: old=new,old=new.", factory=dict, parse=parse_label_map
    )
    label_separator: str | None = option("What stands between several labels in one cell.")
    sheet: str | None = option("A workbook's sheet, by name or by number from 1.")
    skip_unlabelled: bool | None = option("Leave out the rows that have no label, and count them.")
    keep_weightless: bool | None = option("Read the rows of weight 0, which are else left out.")
    last_row: int | None = option("The number of the line, or a sheet's row, that ends the table.")
    rows_as_is: bool | None = option(
        "Read every row below the header: leave out no units, totals or notes, and fill no "
        "merged cells."
    )
    missing_values: tuple[str, ...] = option(
        "More markers for a missing input or label: a,b,c.", (), type=None
    )

    def __post_init__(self) -> None:
        if isinstance(self.column_names, str):
            raise UsageError("column_names must be a sequence of names, not one string.")
        names = tuple(tidy(as_text(name)) for name in self.column_names or ())
        if "" in names or len(set(names)) < len(names):
            raise UsageError(f"--column_names has an empty or repeated name: {listing(names, 30)}.")
        delimiter = _DELIMITER_NAMES.get(self.delimiter or "", self.delimiter)
        if delimiter is not None and not re.fullmatch(r"[\x01-\t\x0e-!#-\x7f]", delimiter):
            raise UsageError(f"--delimiter must be one ASCII character or 'tab': {delimiter!r}.")
        for flag, choices in CHOICES.items():
            if (value := getattr(self, flag)) not in (None, *choices):
                raise UsageError(f"--{flag} must be one of {listing(choices)}, not {value!r}.")
        for flag in ("skip_rows", "last_row"):
            if (getattr(self, flag) or 0) < 0:
                raise UsageError(f"--{flag} must be 0 or more, not {getattr(self, flag)}.")
        if self.label_separator == "":
            raise UsageError("--label_separator must not be empty.")
        if self.encoding is not None:
            try:
                "".encode(codecs.lookup(self.encoding).name)
            except LookupError:
                raise UsageError(
                    f"--encoding {self.encoding!r} is unknown. Use a name such as utf-8 or cp1252."
                ) from None
        label_map = {tidy(str(old)): tidy(str(new)) for old, new in (self.label_map or {}).items()}
        object.__setattr__(self, "column_names", names or None)
        object.__setattr__(self, "missing_values", _markers(self.missing_values))
        object.__setattr__(self, "sheet", None if self.sheet is None else str(self.sheet))
        object.__setattr__(self, "delimiter", delimiter)
        object.__setattr__(self, "label_map", label_map)

    def for_another_file(self) -> "ReadOptions":
        """Without the places of the table in this one."""
        return dataclasses.replace(self, skip_rows=None, last_row=None)


def check_choice(field: str, value: str | None, owner: str) -> None:
    """Refuses a value of a column's `decimal` or `date_order` that is none of its choices."""
    if value not in (None, *CHOICES[field]):
        raise UsageError(f"The {field} of {owner!r} must be {listing(CHOICES[field])}.")


def label_map_flag(mapping: Mapping[str, str]) -> str:
    """The flag that gives `mapping`, ready to paste into a shell."""

    def escape(label: str) -> str:
        return re.sub(r"[\\,]|(?<![<>!])=|[<>!]$", r"\\\g<0>", label)

    pairs = ",".join(f"{escape(old)}={escape(new)}" for old, new in mapping.items())
    return f"--label_map{'=' if pairs.startswith('-') else ' '}{shlex.quote(pairs)}"
