"""Public names have docstrings and types that mean something, and examples run."""

import doctest
import importlib
import inspect
import re
import tempfile
from pathlib import Path

import pytest

import estkit
from tests.stored import describe_api

ROOT = Path(estkit.__file__).parent
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_the_examples_give_what_they_show(module, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    failed, attempted = doctest.testmod(
        importlib.import_module(module), optionflags=doctest.ELLIPSIS
    )
    assert attempted
    assert not failed


def public_objects():
    for path, value in describe_api.public_names():
        if describe_api.is_ours(value) and (inspect.isclass(value) or inspect.isroutine(value)):
            yield path, value
        if inspect.isclass(value):
            for name in describe_api.members(value):
                member = getattr(value, name)
                if inspect.isroutine(member) or isinstance(member, property):
                    yield f"{path}.{name}", member


def test_every_public_name_has_a_docstring():
    def is_written(path, value):
        # A dataclass without one gets its signature.
        text = inspect.getdoc(value) or ""
        return text and not text.startswith(f"{path.rpartition('.')[2]}(")

    assert [path for path, value in public_objects() if not is_written(path, value)] == []


def test_no_public_argument_or_result_is_just_any():
    def annotations(value):
        function = value.__init__ if inspect.isclass(value) else getattr(value, "fget", value)
        # Keywords that are handed on to TensorFlow may be of any type.
        found = getattr(function, "__annotations__", {})
        return [str(kind) for name, kind in found.items() if not name.endswith("kwargs")]

    vague = re.compile(r"(typing\.)?Any")
    assert [
        path for path, value in public_objects() if any(map(vague.fullmatch, annotations(value)))
    ] == []
