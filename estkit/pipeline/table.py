"""The tables of tasks, model families and export formats."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Iterable, Iterator
from typing import ClassVar, Generic, Protocol, TypeVar, final

from estkit.errors import UsageError, suggestion


class Named(Protocol):
    name: ClassVar[str]


Entry = TypeVar("Entry", bound=Named)
Subclass = TypeVar("Subclass", bound=type[Named])


@final
class Table(Generic[Entry]):
    """Classes by name: one for each public module of a package, and those that `add` is given.

    A module has the name of its class, and is imported only when that is looked up.
    """

    def __init__(self, noun: str, package: str, path: Iterable[str]) -> None:
        self._noun, self._package = noun, package
        self._modules = [each.name for each in pkgutil.iter_modules(path) if each.name[0] != "_"]
        self._classes: dict[str, type[Entry]] = {}

    def add(self, cls: Subclass) -> Subclass:
        """A class decorator. It replaces an earlier class of that name, unless that is built in."""
        if cls.name in self._modules and cls.__module__ != f"{self._package}.{cls.name}":
            raise UsageError(f"There is already a {self._noun} {cls.name!r}. Choose another name.")
        self._classes[cls.name] = cls  # type: ignore[assignment]
        return cls

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._modules, *self._classes]))

    def check(self, name: str) -> None:
        """Refuses a name that the table lacks."""
        if name not in self:
            raise UsageError(f"There is no {self._noun} {name!r}. {suggestion(name, self)}")

    def __getitem__(self, name: str) -> type[Entry]:
        self.check(name)
        if name in self._modules:
            importlib.import_module(f"{self._package}.{name}")
        return self._classes[name]
