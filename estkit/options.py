"""Dataclass fields that describe themselves, so that flags, checks and help have one source."""

from __future__ import annotations

import dataclasses
import inspect
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar, final

Class = TypeVar("Class", bound=type)


@final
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
