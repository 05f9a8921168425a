"""`tf.contrib.training.HParams`."""

from __future__ import annotations

import json
import numbers
import re
from collections.abc import Mapping
from typing import Any

from estkit.errors import UsageError, suggestion

_ASSIGNMENT = re.compile(
    r"\s*(?P<name>[A-Za-z][\w.]*)(\[\s*(?P<index>\d+)\s*\])?\s*=\s*"
    r"(\[(?P<several>[^]]*)\]|(?P<one>[^,[]*))(,\s*|$)"
)
_TRUTH = {"true": True, "True": True, "false": False, "False": False}


class HParams:
    """Hyperparameters as attributes. Each keeps the type of its first value.

    >>> HParams(rate=0.1, units=[8]).parse("rate=1,units=[4,2]").values()
    {'rate': 1.0, 'units': [4, 2]}
    """

    def __init__(self, hparam_def: None = None, model_structure: object = None, **kwargs: Any):
        if hparam_def:
            raise UsageError("HParams cannot read an HParamDef. Give the values as keywords.")
        # Subclasses read this, by this name: each value's type, and whether it is a list.
        self._hparam_types: dict[str, tuple[type, bool]] = {}
        self._model_structure = model_structure
        for name, value in kwargs.items():
            self.add_hparam(name, value)

    def add_hparam(self, name: str, value: object) -> None:
        if getattr(self, name, None) is not None:
            raise UsageError(f"The hyperparameter name {name!r} is taken. Use set_hparam.")
        if not isinstance(value, list | tuple):
            self._hparam_types[name] = (type(value), False)
        elif value:
            self._hparam_types[name] = (type(value[0]), True)
        else:
            raise UsageError(f"The hyperparameter {name!r} needs an element to take a type from.")
        setattr(self, name, value)

    def set_hparam(self, name: str, value: object) -> None:
        setattr(self, name, self._converted(name, value))

    def del_hparam(self, name: str) -> None:
        if self._hparam_types.pop(name, None):
            delattr(self, name)

    def override_from_dict(self, values_dict: Mapping[str, object]) -> HParams:
        for name, value in values_dict.items():
            self.set_hparam(name, value)
        return self

    def set_from_map(self, values_map: Mapping[str, object]) -> HParams:
        return self.override_from_dict(values_map)

    def parse(self, values: str) -> HParams:
        """Sets the values in a text such as "a=1,b=[2,3],c[0]=4"."""
        parsed: dict[str, Any] = {}
        assigned: set[tuple[str, str | None]] = set()
        position = 0
        while position < len(values):
            if not (found := _ASSIGNMENT.match(values, position)):
                raise UsageError(f"Expected name=value at {values[position:]!r}.")
            position, name, index = found.end(), found["name"], found["index"]
            if name not in self:
                raise UsageError(
                    f"Unknown hyperparameter {name!r}. {suggestion(name, self.values())}"
                )
            if name in parsed and (index is None or assigned & {(name, None), (name, index)}):
                raise UsageError(f"The hyperparameter {name!r} is set twice in {values!r}.")
            assigned.add((name, index))
            if found["one"] is None:
                texts = found["several"].replace(",", " ").split()
                value = [self._read(name, text) for text in texts]
            else:
                value = self._read(name, found["one"])
            parsed[name] = value if index is None else self._replaced(parsed, name, index, value)
        return self.override_from_dict(parsed)

    def parse_json(self, values_json: str) -> HParams:
        return self.override_from_dict(json.loads(values_json))

    def to_json(
        self,
        indent: int | None = None,
        separators: tuple[str, str] | None = None,
        sort_keys: bool = False,
    ) -> str:
        return json.dumps(self.values(), indent=indent, separators=separators, sort_keys=sort_keys)

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._hparam_types}

    def get(self, key: str, default: object = None) -> Any:
        """The value, or `default` if there is none. A default of the wrong type is an error."""
        if key not in self:
            return default
        if default is not None:
            self._converted(key, default)
        return getattr(self, key)

    def set_model_structure(self, model_structure: object) -> None:
        self._model_structure = model_structure

    def get_model_structure(self) -> object:
        return self._model_structure

    def __contains__(self, key: str) -> bool:
        return key in self._hparam_types

    def __str__(self) -> str:
        return ",".join(f"{name}={value}" for name, value in self.values().items())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({sorted(self.values().items())})"

    def _converted(self, name: str, value: object) -> object:
        kind, is_list = self._hparam_types[name]
        if isinstance(value, list) != is_list:
            wanted = "a list" if is_list else "one value"
            raise UsageError(f"The hyperparameter {name!r} takes {wanted}, not {value!r}.")
        if isinstance(value, list):
            return [_cast(name, kind, element) for element in value]
        return _cast(name, kind, value)

    def _read(self, name: str, text: str) -> Any:
        kind, _ = self._hparam_types[name]
        try:
            if kind is bool:
                return _TRUTH[text] if text in _TRUTH else bool(int(text))
            return kind(text)
        except (TypeError, ValueError):
            raise _mismatch(name, kind, text) from None

    def _replaced(self, parsed: Mapping[str, Any], name: str, index: str, value: Any) -> list[Any]:
        current = parsed.get(name, getattr(self, name))
        if not isinstance(current, list | tuple) or int(index) >= len(current):
            raise UsageError(f"The hyperparameter {name!r}, {current!r}, has no element {index}.")
        return [value if place == int(index) else old for place, old in enumerate(current)]


def _cast(name: str, kind: type, value: object) -> object:
    """Converts only where nothing is lost, as from 1 to 1.0."""
    if type(value) is kind or kind is type(None):
        return value
    families = (str | bytes, bool, numbers.Integral, numbers.Number)
    if isinstance(value, bool) or any(
        issubclass(kind, family) and not isinstance(value, family) for family in families
    ):
        raise _mismatch(name, kind, value)
    return kind(value)


def _mismatch(name: str, kind: type, value: object) -> UsageError:
    return UsageError(f"The hyperparameter {name!r} is of type {kind.__name__}, unlike {value!r}.")
