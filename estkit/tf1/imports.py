"""Answers the imports of TensorFlow in old code, and leaves everyone else's alone."""

from __future__ import annotations

import builtins
import importlib
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from types import ModuleType
from typing import Any

from estkit.tf1 import namespace

# Wherever these are installed, they are built on the real TensorFlow.
_FOUNDATIONS = frozenset(
    ("estkit", "keras", "tensorboard", "tensorflow", "tensorflow_estimator", "tf_keras", "tf_slim")
)
_INSTALLED = frozenset(("site-packages", "dist-packages"))


class Importer:
    """Stands in for `__import__` and `importlib.import_module`.

    A finder would not do: Python consults none for a module that is already in `sys.modules`.
    """

    def __init__(self) -> None:
        self.packages: set[str] = set()
        self._import = builtins.__import__
        self._import_module = importlib.import_module

    def install(self) -> None:
        vars(builtins)["__import__"] = self.import_
        vars(importlib)["import_module"] = self.import_module

    def is_old(self, scope: Mapping[str, Any]) -> bool:
        """Whether the module with these globals is TensorFlow 1 code."""
        package = str(scope.get("__name__")).partition(".")[0]
        if package in _FOUNDATIONS:
            return False
        if package == "__main__" or package in self.packages:
            return True
        path = PurePath(scope.get("__file__") or "")
        is_standard = path.is_relative_to(sysconfig.get_path("stdlib"))
        return not is_standard and _INSTALLED.isdisjoint(path.parts)

    def rebind(self, scope: dict[str, Any]) -> None:
        """Swaps TensorFlow in old code that has already imported it."""
        real = sys.modules["tensorflow"]
        names = [name for name, value in scope.items() if value is real or value is real.compat.v1]
        if names and self.is_old(scope):
            scope.update(dict.fromkeys(names, namespace.ROOT))

    def import_(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        if level or not _is_tensorflow(name) or not self.is_old(globals or _caller()):
            return self._import(name, globals, locals, fromlist, level)
        if namespace.is_unchanged(name):
            module = self._import(name, globals, locals, fromlist, level)
        else:
            module = namespace.import_module(name, fromlist or ())
        return module if fromlist else namespace.ROOT

    def import_module(self, name: str, package: str | None = None) -> ModuleType:
        if _is_tensorflow(name) and not namespace.is_unchanged(name) and self.is_old(_caller()):
            return namespace.import_module(name)
        return self._import_module(name, package)


def _is_tensorflow(name: str) -> bool:
    return name == "tensorflow" or name.startswith("tensorflow.")


def _caller() -> dict[str, Any]:
    return sys._getframe(2).f_globals
