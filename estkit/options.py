"""What a user can choose: settings that describe themselves, and registries of named classes."""

from __future__ import annotations

import dataclasses
import importlib
import inspect
import pkgutil
import textwrap
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from estkit.errors import UsageError, suggestion

Class = TypeVar("Class", bound=type)


@dataclasses.dataclass(frozen=True)
class Option:
    """One field of a dataclass of settings.

    Attributes:
        type: What a flag or a stored run may hold for it; None if it takes only Python objects.
        parse: Reads its flag's text, where the type does not say how.
        least: The smallest number that it takes.
        may_change: Whether a resumed run may give it another value.
    """

    name: str
    help: str
    default: object = None
    type: Any = None
    parse: Callable[[str], object] | None = None
    least: int | None = None
    may_change: bool = False


def option(
    help: str, default: object = None, *, factory: Callable[[], object] | None = None, **traits: Any
) -> Any:
    """A field with the `traits` of an `Option`. Its `type` is by default the field's annotation.

    That annotation must be a type, not a string: do without `from __future__ import annotations`.
    """
    metadata = {Option: {"help": help, "default": default, **traits}}
    if factory:
        return dataclasses.field(default_factory=factory, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def options_of(cls: type) -> dict[str, Option]:
    """The fields that were made with `option`, by name."""
    return {
        field.name: Option(field.name, **{"type": field.type, **field.metadata[Option]})
        for field in dataclasses.fields(cls)
        if Option in field.metadata
    }


def describe(cls: type) -> str:
    """A line of a docstring for each option, with its default."""
    lines = (
        f"{each.name} (default {each.default!r}): {each.help}" for each in options_of(cls).values()
    )
    return "\n".join(
        textwrap.fill(line, 92, initial_indent=" " * 4, subsequent_indent=" " * 8) for line in lines
    )


def documented(cls: Class) -> Class:
    """Adds the options to a dataclass's docstring."""
    cls.__doc__ = f"{inspect.getdoc(cls)}\n\nAttributes:\n{describe(cls)}"
    return cls


class Named(Protocol):
    name: ClassVar[str]


Entry = TypeVar("Entry", bound=Named)
Subclass = TypeVar("Subclass", bound=type[Named])


class Registry(Generic[Entry]):
    """Classes by name: those that `add` is given, and one for each public module on `path`.

    Such a module of `package` has the name of its class, and is imported when that is looked up.
    """

    def __init__(self, noun: str, package: str = "", path: Iterable[str] = ()) -> None:
        self._noun, self._package = noun, package
        self._modules = [each.name for each in pkgutil.iter_modules(path) if each.name[0] != "_"]
        self._classes: dict[str, type[Entry]] = {}

    def add(self, cls: Subclass) -> Subclass:
        """A class decorator. It replaces an earlier class of that name, unless that is built in."""
        earlier = self._classes.get(cls.name)
        is_taken = cls.name in self._modules or (earlier and _is_built_in(earlier))
        if is_taken and not _is_built_in(cls):
            raise UsageError(f"There is already a {self._noun} {cls.name!r}. Choose another name.")
        self._classes[cls.name] = cls  # type: ignore[assignment]
        return cls

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._modules, *self._classes]))

    def check(self, name: str) -> None:
        """Refuses a name that the registry lacks."""
        if name not in self:
            raise UsageError(f"There is no {self._noun} {name!r}. {suggestion(name, self)}")

    def __getitem__(self, name: str) -> type[Entry]:
        self.check(name)
        if name in self._modules:
            importlib.import_module(f"{self._package}.{name}")
        return self._classes[name]


def _is_built_in(cls: type) -> bool:
    return cls.__module__.startswith("estkit.")
