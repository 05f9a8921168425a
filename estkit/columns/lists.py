"""Lists, whether typed or written in a cell as JSON, Python and NumPy write them."""

from __future__ import annotations

import ast
import contextlib
import json
import re
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.columns import strings
from estkit.formats import cells, limits, plain

GAP = "?"  # In long format, the token for a missing category.

# The start and end of a list, and not of text such as "[deleted]".
_LIKE_A_LIST = r"""(?s)^\[\s*((["'\[(\d.+-]|null|None|[nN]a[nN]|inf|np\.|array\().*)?\]$"""

_CONSTANTS = {"None": None, "null": None, "True": True, "False": False}
_TOKEN = re.compile(
    r"""\s*(?:
        (?P<skip>(?:np\.\w+|array)\(|,\s*dtype=[^)]*)
      | (?P<open>[\[(]) | (?P<close>[\])]) | (?P<comma>,)
      | (?:
          (?P<string>[ub]?(?:'[^'\\]*(?:\\.[^'\\]*)*'|"[^"\\]*(?:\\.[^"\\]*)*"))
        | (?P<integer>[+-]?(?:0|[1-9]\d*))
        | (?P<real>[+-]?(?:(?:\d+\.\d*|\.\d+|[1-9]\d*)(?:[eE][+-]?\d+)?|inf|nan|NaN))
        | (?P<constant>None|null|True|False)
      )(?=[\s,\])])
    )""",
    re.VERBOSE,
)


def are_written(text: pa.Array) -> bool:
    """Whether most of a column's first cells are lists in text, even ones that NumPy cut short."""
    first = text[:1000].drop_null()[:50]
    candidates = first.filter(cells.matches(first, _LIKE_A_LIST)).to_pylist()
    decoded = (_decode(cell.replace(" ... ", " ")) for cell in candidates)
    return 2 * sum(each is not None for each in decoded) > len(first)


def are_lists(values: pa.Array) -> bool:
    """Whether values are lists, typed or written."""
    return pa.types.is_list(values.type) or are_written(strings.normalize(values[:1000]))


def as_lists(values: pa.Array, separator: str = r"\s+") -> pa.Array:
    """Keeps typed lists, decodes lists in text, and splits any other cell at `separator`."""
    if pa.types.is_list(values.type):
        return values
    text = cells.without(strings.normalize(values), ("",))
    if not are_written(text):
        return pc.split_pattern_regex(text, separator)
    text = strings.to_text(text)
    decoded = [_decode(cell) for cell in text.to_pylist()]
    failed = np.array([cell is None for cell in decoded]) & cells.mask(text.is_valid())
    if failed.any():
        cut = failed & cells.matches(text, r"\s\.\.\.\s")
        cells.refuse(cut, text, "was cut short by NumPy. Call tolist() on it before saving.")
        cells.refuse(failed, text, 'is not a list. Write it in JSON, as ["a", "b"] or [1, 2].')
    with contextlib.suppress(RecursionError):
        lists = plain.from_arrow(plain.from_python(decoded))
        if cells.is_readable(lists.type):
            return lists
    raise cells.BadCell(0, "from here on, lists hold objects or are nested more than twice.")


def refuse_long(steps: np.ndarray) -> None:
    """Refuses a sequence with more steps than the limit."""
    if steps.max(initial=0) > limits.SEQUENCE_STEPS:
        raise cells.BadCell(
            int(steps.argmax()),
            f"{steps.max():,} steps exceed the limit of {limits.SEQUENCE_STEPS:,} a sequence. "
            "Split or shorten it.",
        )


def _decode(cell: str | None) -> list[object] | None:
    """The list that is written in a cell, or None if there is none.

    >>> _decode("['dogs' 'bark']"), _decode("[[1.5, None]]"), _decode("[sic]")
    (['dogs', 'bark'], [[1.5, None]], None)
    """
    if cell is None or not cell.startswith("["):
        return None
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(cell)
    with contextlib.suppress(ValueError, SyntaxError):
        return _decode_repr(cell)
    return None


def _decode_repr(cell: str) -> list[object]:
    """Parses Python's and NumPy's lists. `ast` would misread ['a' 'b'] and [2 -1]."""
    outermost: list[object] = []
    open_lists = [outermost]
    separators, after_item, position = set(), False, 0
    while position < len(cell):
        token = _TOKEN.match(cell, position)
        if not token or (position and len(open_lists) == 1):
            raise ValueError(cell)
        kind, position = str(token.lastgroup), token.end()
        text = token[kind]
        if kind == "comma" and not after_item:
            raise ValueError(cell)
        if after_item and kind != "close" and not (kind == "skip" and text[0] == ","):
            separators.add(kind == "comma")
        if kind == "skip":
            if text[0] != ",":  # What np.float64( or array( holds goes into the list around it.
                open_lists.append(open_lists[-1])
        elif kind == "open":
            open_lists[-1].append(inner := list[object]())
            open_lists.append(inner)
        elif kind == "close":
            open_lists.pop()
        elif kind != "comma":
            open_lists[-1].append(_item(kind, text))
        after_item = kind not in ("skip", "open", "comma")
    # With both commas and bare spaces between them, the numbers may have decimal commas.
    if len(open_lists) > 1 or len(separators) > 1 or not isinstance(outermost[0], list):
        raise ValueError(cell)
    return outermost[0]


def _item(kind: str, text: str) -> object:
    if kind == "constant":
        return _CONSTANTS[text]
    if kind != "string":
        return int(text) if kind == "integer" else float(text)
    if "\\" not in text:
        return text.lstrip("ub")[1:-1]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of escapes that Python does not know.
        return ast.literal_eval(text)
