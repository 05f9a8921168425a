"""Two import hooks: one gives modules further names, one changes what a package's imports see."""

from __future__ import annotations

import builtins
import importlib
import importlib.util
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any


def renames(names: str) -> dict[str, str]:
    """From old names to new ones, for a list such as "kept old=new"."""
    return {name.partition("=")[0]: name.rpartition("=")[2] for name in names.split()}


class AliasImporter(MetaPathFinder, Loader):
    """Answers the import of an alias with the real module, so that no class exists twice."""

    def __init__(self, real_names: Mapping[str, str]) -> None:
        self._real_names = real_names

    def _real_name(self, name: str) -> str | None:
        """The module behind `name`, if that is an alias or lies inside one."""
        alias = name
        while alias and alias not in self._real_names:
            alias = alias.rpartition(".")[0]
        return self._real_names[alias] + name.removeprefix(alias) if alias else None

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        real_name = self._real_name(name)
        if real_name is None or importlib.util.find_spec(real_name) is None:
            return None
        return ModuleSpec(name, self, loader_state=real_name)

    def exec_module(self, module: ModuleType) -> None:
        # An import returns whatever sys.modules holds once the loader has run.
        assert module.__spec__ is not None
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.loader_state)


class SubstitutingFinder(MetaPathFinder):
    """Inside one package, and nowhere else, makes `import <imported>` give `substitute()`."""

    def __init__(self, package: str, imported: str, substitute: Callable[[], object]) -> None:
        def import_(name: str, *args: Any, **kwargs: Any) -> object:
            return substitute() if name == imported else builtins.__import__(name, *args, **kwargs)

        self._prefix = f"{package}."
        self._builtins = vars(builtins) | {"__import__": import_}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(self._prefix) else None
        if spec is None or not isinstance(spec.loader, SourceFileLoader):
            return None
        spec.loader = _LoaderWithBuiltins(name, spec.loader.path, self._builtins)
        return spec


class _LoaderWithBuiltins(SourceFileLoader):
    def __init__(self, name: str, path: str, names: dict[str, Any]) -> None:
        super().__init__(name, path)
        self._builtins = names

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._builtins
        super().exec_module(module)
