"""What the columns of a data set hold, and the file in which that is kept."""

from __future__ import annotations

import collections
import dataclasses
import enum
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar, final

from estkit import files
from estkit.data import limits
from estkit.data.names import fold
from estkit.errors import UsageError, listing, suggestion

FORMAT_VERSION = 1


@final
class Kind(str, enum.Enum):
    NUMBER = "number"
    CATEGORY = "category"
    DATE = "date"
    TEXT = "text"
    TOKENS = "tokens"
    NUMERIC_SEQUENCE = "numeric_sequence"
    IGNORED = "ignored"

    def __str__(self) -> str:
        return self.value


@final
class Task(str, enum.Enum):
    BINARY = "binary"
    MULTICLASS = "multiclass"
    MULTILABEL = "multilabel"
    REGRESSION = "regression"
    TAGGING = "tagging"

    def __str__(self) -> str:
        return self.value


@final
@dataclasses.dataclass(frozen=True)
class Column:
    """One column other than the label.

    Attributes:
        width: The numbers in each step of a numeric sequence.
        missing: The rows that had no value.
        note: Why the column has this kind, where that is not plain.
        date_order: `dmy` or `mdy`, for files whose own dates do not show which.
    """

    name: str
    kind: Kind
    width: int = 1
    missing: int = 0
    note: str = ""
    date_order: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "kind", member(Kind, self.kind, f"column {self.name!r}"))
        if self.width < 1 or (self.width > 1 and self.kind not in _WIDE_KINDS):
            raise UsageError(
                f"Column {self.name!r} has width {self.width}. "
                "It must be 1, or more for a numeric_sequence."
            )
        if self.date_order not in (None, "dmy", "mdy"):
            raise UsageError(f"The date_order of column {self.name!r} must be 'dmy' or 'mdy'.")


@final
@dataclasses.dataclass(frozen=True)
class Label:
    """The column to predict.

    Attributes:
        classes: The labels as the user wrote them, in the order of their indices.
        integer: Whether a typed file (JSON Lines, Parquet, TFRecord) held integers.
        aligned_with: The sequence column that has one step for each tag.
        note: Why this task was chosen, where another would have been possible.
    """

    name: str
    task: Task
    classes: tuple[str, ...] = ()
    integer: bool = False
    aligned_with: str | None = None
    note: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "task", member(Task, self.task, f"label {self.name!r}"))
        object.__setattr__(self, "classes", tuple(self.classes))
        fewest, most = _CLASS_COUNTS.get(self.task, (2, limits.CLASSES))
        if not fewest <= len(self.classes) <= most:
            raise UsageError(
                f"A {self.task} label has {most if fewest == most else f'{fewest} to {most:,}'} "
                f"classes, and {self.name!r} has {len(self.classes):,}: {listing(self.classes)}. "
                "Choose another task, or merge classes with --label_map."
            )
        _refuse_repeats(self.classes, "class")
        if (self.task is Task.TAGGING) != (self.aligned_with is not None):
            raise UsageError('A label has "aligned_with" if, and only if, its task is tagging.')
        if self.integer and not all(name.removeprefix("-").isdecimal() for name in self.classes):
            raise UsageError(f'Not all classes of {self.name!r} are integers: unset "integer".')


@final
@dataclasses.dataclass(frozen=True)
class Schema:
    """A data set's columns and label. `column_names` are those given for files with no header."""

    rows: int
    columns: tuple[Column, ...]
    label: Label | None = None
    id_column: str | None = None
    weight_column: str | None = None
    column_names: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", tuple(self.columns))
        object.__setattr__(self, "column_names", tuple(self.column_names or ()) or None)
        if len(self.columns) > limits.COLUMNS:
            raise UsageError(f"{len(self.columns):,} columns exceed the limit, {limits.COLUMNS:,}.")
        _refuse_repeats((column.name for column in self.columns), "column")
        _refuse_repeats(self.column_names or (), "name in column_names")
        _refuse_repeats(self._reserved, "label, id or weight column")
        if self.label and self.label.aligned_with is not None:
            sequences = [column.name for column in self.features if column.kind in _SEQUENCE_KINDS]
            if self.label.aligned_with not in sequences:
                raise UsageError(
                    f"The tags follow {self.label.aligned_with!r}, which must be a column of kind "
                    "tokens or numeric_sequence."
                )

    @property
    def _reserved(self) -> list[str]:
        names = (self.label.name if self.label else None, self.id_column, self.weight_column)
        return [name for name in names if name is not None]

    @property
    def features(self) -> tuple[Column, ...]:
        """The model's inputs, by name, so that a file's column order makes no difference."""
        reserved = self._reserved
        used = (c for c in self.columns if c.kind is not Kind.IGNORED and c.name not in reserved)
        return tuple(sorted(used, key=lambda column: (fold(column.name), column.name)))

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **_to_json(self)}

    def save(self, path: files.PathLike) -> None:
        files.write_json(path, self.to_dict(), FORMAT_VERSION)

    @classmethod
    def load(cls, path: files.PathLike) -> Schema:
        content = files.read_json(path, dict, FORMAT_VERSION)
        try:
            return _from_json(cls, content, "the schema")
        except UsageError as error:
            raise UsageError(f"{path}: {error}") from None

    def describe(self, limit: int = 40) -> str:
        """A table of what was decided, with at most `limit` lines for the features."""
        features = self.features
        rest = {column.name for column in features[limit:]}
        table = [("column", "read as", "notes")]
        for column in self.columns:
            if column.name not in rest:
                width = f"{column.width} numbers a step" if column.width > 1 else ""
                missing = f"{column.missing:,} missing" if column.missing else ""
                table.append((column.name, column.kind.value, _join(width, missing, column.note)))
        for kind, count in collections.Counter(c.kind for c in features[limit:]).items():
            table.append((f"{count:,} more", kind.value, ""))
        if label := self.label:
            classes = label.classes and f"{len(label.classes)} classes: {listing(label.classes, 5)}"
            follows = label.aligned_with and f"one for each step of {label.aligned_with!r}"
            table.append((label.name, f"{label.task} label", _join(classes, follows, label.note)))
        first, second = (max(len(row[cell]) for row in table) for cell in (0, 1))
        lines = (f"{a:{first}}  {b:{second}}  {c}".rstrip() for a, b, c in table)
        return "\n".join([f"{self.rows:,} rows", *lines])


_SEQUENCE_KINDS = (Kind.TOKENS, Kind.NUMERIC_SEQUENCE)
_WIDE_KINDS = (Kind.NUMERIC_SEQUENCE, Kind.IGNORED)
_CLASS_COUNTS = {Task.REGRESSION: (0, 0), Task.BINARY: (2, 2)}

_Enum = TypeVar("_Enum", Kind, Task)
_Record = TypeVar("_Record", Column, Label, Schema)


def member(choices: type[_Enum], value: str, owner: str) -> _Enum:
    try:
        return choices(value)
    except ValueError:
        hint = suggestion(value, (choice.value for choice in choices))
        raise UsageError(
            f"Unknown {choices.__name__.lower()} {value!r} for {owner}. {hint}"
        ) from None


def _refuse_repeats(names: Iterable[str], what: str) -> None:
    if repeated := [name for name, count in collections.Counter(names).items() if count > 1]:
        raise UsageError(f"{listing(repeated)} may be given as a {what} only once.")


def _join(*notes: object) -> str:
    return "; ".join(str(note) for note in notes if note)


def _to_json(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        fields = {name: _to_json(field) for name, field in vars(value).items()}
        if fields.get("date_order", "") is None:
            del fields["date_order"]
        return fields
    if isinstance(value, tuple):
        return [_to_json(item) for item in value]
    return value.value if isinstance(value, enum.Enum) else value


def _from_json(record: type[_Record], content: object, where: str) -> _Record:
    if not isinstance(content, Mapping):
        raise UsageError(f"Expected an object for {where}, not {content!r}.")
    fields = {field.name: field for field in dataclasses.fields(record)}
    arguments = {}
    for name, value in content.items():
        if name not in fields:
            raise UsageError(f"Unknown key {name!r} in {where}. {suggestion(name, fields)}")
        arguments[name] = _read_field(str(fields[name].type), value, f'"{name}" in {where}')
    for name, field in fields.items():
        if field.default is dataclasses.MISSING and name not in arguments:
            raise UsageError(f'"{name}" is missing from {where}.')
    return record(**arguments)


def _read_field(annotation: str, value: Any, where: str) -> Any:
    """Checks a JSON value against a field's annotation, such as `tuple[str, ...] | None`."""
    required = annotation.removesuffix(" | None")
    if value is None and required != annotation:
        return None
    if required == "Label":
        return _from_json(Label, value, "the label")
    if required == "Column":
        name = value.get("name") if isinstance(value, Mapping) else None
        return _from_json(Column, value, f"column {name!r}" if name else "a column")
    item = required.removeprefix("tuple[").removesuffix(", ...]")
    expected, wording = _JSON_TYPES.get("list" if item != required else required, (str, "a string"))
    if type(value) is not expected or (expected is int and value < 0):
        raise UsageError(f"{where} must be {wording}, not {value!r}.")
    if expected is list:
        return tuple(_read_field(item, each, f"Each of {where}") for each in value)
    return value


_JSON_TYPES: dict[str, tuple[Any, str]] = {
    "list": (list, "a list"),
    "int": (int, "a whole number, 0 or more"),
    "bool": (bool, "true or false"),
}
