"""The inputs of an export from `estkit train`: their names, and the columns that they stand for."""

from __future__ import annotations

import dataclasses
import itertools
import keyword
from collections.abc import Iterable
from pathlib import Path
from typing import final

from estkit.formats import files

INPUTS_FILE = "inputs.json"
FORMAT_VERSION = 2


@final
@dataclasses.dataclass(frozen=True)
class Inputs:
    """What an export says of its inputs.

    Attributes:
        renamed: Those whose names differ from their columns', by column.
        reads_last_gaps: Whether its graph knows `padded.LAST_GAP`.
    """

    renamed: dict[str, str]
    reads_last_gaps: bool = False

    @classmethod
    def of_export(cls, export_dir: Path) -> Inputs:
        path = export_dir / "assets.extra" / INPUTS_FILE
        return files.read_json(path, cls, FORMAT_VERSION) if path.exists() else cls({})


def input_names(columns: Iterable[str]) -> dict[str, str]:
    """Each column's input. It has the column's name, unless `tf.saved_model.load` would fail.

    >>> input_names(["net size", "class", "a b", "a_b"])
    {'net size': 'net size', 'class': 'class_', 'a b': 'a_b_2', 'a_b': 'a_b'}
    """
    columns = list(columns)
    owners: dict[str, str] = {}  # by parameter
    for column in sorted(columns, key=lambda column: column != _parameter(column)):
        if _is_usable(_parameter(column)):
            owners.setdefault(_parameter(column), column)
    names = {column: column for column in owners.values()}
    for column in columns:
        if column not in names:
            stem = _parameter("".join(c if f"_{c}".isidentifier() else "_" for c in column))
            numbered = (f"{stem}_{number}" for number in itertools.count(2))
            choices = itertools.chain([stem if _is_usable(stem) else f"{stem}_"], numbered)
            names[column] = next(name for name in choices if name not in owners)
            owners[names[column]] = column
    return {column: names[column] for column in columns}


def _parameter(name: str) -> str:
    """The Python parameter that TensorFlow makes of an input's name."""
    word = "".join(c if c.isalnum() else "_" for c in name)
    return word if word[:1].isalpha() else f"arg_{word}"


def _is_usable(parameter: str) -> bool:
    return parameter.isidentifier() and not keyword.iskeyword(parameter) and parameter != "self"
