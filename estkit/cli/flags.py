"""absl flags, made from options."""

from __future__ import annotations

import csv
import re
import textwrap
import types
import typing
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from absl import flags

from estkit.errors import UsageError, suggestion
from estkit.options import Option


class Repeated:
    """The `type` of an option whose flag may be given several times."""


class _Parser(flags.ArgumentParser):
    def __init__(self, parse: Callable[[str], object]) -> None:
        self.parse = parse


def _names(text: str) -> list[str]:
    try:  # absl's own list would split `a, "b, c"` inside the quotes.
        return [name.strip() for name in next(csv.reader([text], skipinitialspace=True), ())]
    except csv.Error as error:
        raise ValueError(error) from None


def _sizes(text: str) -> list[int]:
    return [int(size) for size in _names(text)]


def _numbers(text: str) -> list[float]:
    return [float(number) for number in _names(text)]


def _factors(text: str) -> dict[str, float]:
    return {name: float(factor) for name, factor in (pair.split("=") for pair in _names(text))}


# For each type: its parser, and what that takes. An option of any other type gets its flag's text.
_TYPES: dict[object, tuple[flags.ArgumentParser, str]] = {
    bool: (flags.BooleanParser(), "true or false"),
    int: (flags.IntegerParser(), "a whole number"),
    float: (flags.FloatParser(), "a number"),
    list[int]: (_Parser(_sizes), "whole numbers, such as 128,64"),
    list[float]: (_Parser(_numbers), "numbers, such as 0.1,0.9"),
    list[str]: (_Parser(_names), "names with commas between them"),
    tuple[str, ...]: (_Parser(_names), "names with commas between them"),
    dict[str, float]: (_Parser(_factors), "name=factor,name=factor"),
}


def parse(command: str, accepted: Sequence[Option], argv: Sequence[str]) -> dict[str, Any]:
    """The values of the flags that `argv` sets, directly or through --flagfile."""
    registry, options = flags.FlagValues(), {option.name: option for option in accepted}
    for option in accepted:
        _define(option, registry)
    try:
        leftovers = registry([command, *argv])[1:]
    except flags.UnrecognizedFlagError as error:
        hint = suggestion(f"--{error.flagname}", (f"--{name}" for name in options))
        raise UsageError(f"`estkit {command}` has no flag --{error.flagname}. {hint}") from None
    except flags.Error as error:
        if not (bad := re.match(r"flag --(\w+)=(.*?): ", str(error), re.DOTALL)):
            raise UsageError(str(error)) from None
        takes = _parser(options[bad[1]])[1]
        raise UsageError(f"--{bad[1]} takes {takes}, not {bad[2]!r}.") from None
    if leftovers:
        raise UsageError(
            f"{leftovers[0]!r} belongs to no flag. Put a glob, or a value with spaces, in quotes."
        )
    return {name: registry[name].value for name in options if registry[name].present}


def describe(group: Iterable[Option]) -> str:
    lines = (
        textwrap.fill(
            option.help,
            width=100,
            initial_indent=f"  --{'[no]' * (_main_type(option) is bool)}{option.name}".ljust(28),
            subsequent_indent=" " * 28,
        )
        for option in group
    )
    return "\n".join(lines)


def _define(option: Option, registry: flags.FlagValues) -> None:
    if option.type is Repeated:
        flags.DEFINE_multi_string(option.name, None, option.help, flag_values=registry)
    elif _main_type(option) is bool:
        flags.DEFINE_boolean(option.name, None, option.help, flag_values=registry)
    else:
        flags.DEFINE(_parser(option)[0], option.name, None, option.help, flag_values=registry)


def _parser(option: Option) -> tuple[flags.ArgumentParser, str]:
    parser, takes = _TYPES.get(_main_type(option), (flags.ArgumentParser(), "text"))
    if option.default is None or types.NoneType not in typing.get_args(option.type):
        return parser, takes
    # Leaving the flag out gives the default, so None needs a spelling.
    nullable = _Parser(lambda text: None if text.lower() == "none" else parser.parse(text))
    return nullable, f"{takes} or 'none'"


def _main_type(option: Option) -> object:
    """Of a union, the last member that is not None: the list, in `int | list[int]`."""
    members = typing.get_args(option.type) if isinstance(option.type, types.UnionType) else ()
    return next((each for each in reversed(members) if each is not types.NoneType), option.type)
