"""Lists the public names with their arguments, and the flags, for later releases to keep.

python -m tests.stored.describe_api > tests/stored/api_N.json
"""

import contextlib
import importlib
import inspect
import io
import json
import re

import estkit
from estkit.cli.main import main

COMMANDS = ("demo", "train", "evaluate", "predict", "export", "inspect")
NEEDED = {True: "required", False: "optional"}


def public_names():
    """Each public name's dotted path, with the object."""
    for name in estkit.__all__:
        value = getattr(estkit, name)
        if inspect.ismodule(value):
            yield from ((f"estkit.{name}.{n}", getattr(value, n)) for n in value.__all__)
        else:
            yield f"estkit.{name}", value


def is_ours(value):
    return str(getattr(value, "__module__", "")).startswith("estkit")


def members(cls):
    """The public methods and properties that estkit wrote."""
    for base in filter(is_ours, reversed(cls.__mro__)):
        yield from (name for name in vars(base) if not name.startswith("_"))


def arguments(value):
    """Each as its name, how it may be passed, and whether it is required."""
    if not (inspect.isroutine(value) or inspect.isclass(value)) or not is_ours(value):
        return None
    if inspect.isclass(value) and issubclass(value, Exception | str):
        return None
    found = inspect.signature(value).parameters.values()
    return [f"{p.name} {p.kind.name.lower()} {NEEDED[p.default is p.empty]}" for p in found]


def find(path):
    module, _, name = path.rpartition(".")
    try:
        return getattr(importlib.import_module(module), name)
    except ModuleNotFoundError:
        return getattr(find(module), name)


def flags(command):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        main([command, "--help"])
    return sorted(re.findall(r"^  --(\S+)", printed.getvalue(), re.M))


def describe():
    names = {}
    for path, value in public_names():
        names[path] = arguments(value)
        if inspect.isclass(value):
            names |= {f"{path}.{name}": arguments(getattr(value, name)) for name in members(value)}
    keys = {
        name: sorted(getattr(estkit.models, name))
        for name in ("DNN_KEYS", "RNN_KEYS", "TRAINING_KEYS")
    }
    return {"names": names, "keys": keys, "flags": {c: flags(c) for c in COMMANDS}}


if __name__ == "__main__":
    sections = (
        f'"{title}": {{\n' + ",\n".join(f'"{k}": {json.dumps(v)}' for k, v in part.items()) + "\n}"
        for title, part in describe().items()
    )
    print("{" + ",\n".join(sections) + "}")
