"""`estkit run`: runs a script or module as `python` would, with the bridge in place."""

from __future__ import annotations

import builtins
import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

import wrapt

from estkit import bridge, tf1
from estkit.bridge import servers
from estkit.errors import UsageError
from estkit.tf1 import hints

_USAGE = "Usage: estkit run [--tf1] [--tf1_packages A,B] (SCRIPT | -m MODULE) [ARGS]"
_HELP = f"""Runs existing Estimator code, unchanged, on this TensorFlow.
{_USAGE}

  --tf1           Give the program TensorFlow 1's names and behaviour, and tf.contrib.
  --tf1_packages  Installed packages that are TensorFlow 1 code too. Implies --tf1."""


def run(argv: list[str]) -> int:
    """Hands this process to the program that `argv` names, and returns its exit code."""
    packages, argv = _split_flags(argv)
    if argv[:1] in (["-h"], ["--help"]):
        print(_HELP)
        return 0
    if argv in ([], ["-m"]):
        raise UsageError(f"Name the script or module to run.\n{_USAGE}")
    bridge.prefer_keras_2()  # Before finding a module, which may import TensorFlow.
    wrapt.register_post_import_hook(servers.confine_all, "tensorflow")
    if argv[0] != "-m":
        main = _from_script(argv[0], argv[1:])
        if packages is not None:
            tf1.enable_tf1(packages)
    else:
        _search_first(Path.cwd())
        if packages is not None:
            tf1.enable_tf1([*packages, _find(argv[1].partition(".")[0] or argv[1]).name])
        main = _from_module(argv[1], argv[2:])
    return _execute(main, explain=packages is None)


def _split_flags(argv: list[str]) -> tuple[list[str] | None, list[str]]:
    """The packages to count as TensorFlow 1 code, or None without `--tf1`, and what follows."""
    packages: list[str] | None = None
    while argv and argv[0].startswith("--") and argv[0] != "--help":
        given, *argv = argv
        flag, equals, names = given.partition("=")
        if flag == "--tf1_packages" and not equals and argv:
            names, *argv = argv
        if given != "--tf1" and not (flag == "--tf1_packages" and names):
            raise UsageError(
                f"`estkit run` cannot read {given!r}. The program's own flags go after its name."
                f"\n{_USAGE}"
            )
        packages = [*(packages or ()), *filter(None, map(str.strip, names.split(",")))]
    return packages, argv


def _from_script(script: str, arguments: list[str]) -> ModuleType:
    path = Path(script, "__main__.py") if os.path.isdir(script) else Path(script)
    if not path.is_file():
        raise UsageError(f"There is no script at {str(path)!r}.\n{_USAGE}")
    sys.argv = [script, *arguments]
    _search_first(path.resolve().parent)
    return _main_module(__file__=str(path.absolute()))


def _from_module(name: str, arguments: list[str]) -> ModuleType:
    sys.argv = ["-m", *arguments]  # What Python shows to the packages that it imports on the way.
    spec = _find(name)
    if spec.submodule_search_locations is not None:
        spec = _find(f"{name}.__main__")
    sys.argv[0] = spec.origin or name
    return _main_module(
        __file__=spec.origin, __loader__=spec.loader, __package__=spec.parent, __spec__=spec
    )


def _find(name: str) -> ModuleSpec:
    try:
        spec = None if name.startswith(".") else importlib.util.find_spec(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # The package exists, and one of its own imports failed.
        spec = None
    if spec is None:
        raise UsageError(f"There is no module named {name!r} in this directory or installed.")
    return spec


def _search_first(directory: Path) -> None:
    """Replaces the entry that Python put first for the launcher, unless `-P` left it out."""
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = str(directory)


def _main_module(**attributes: object) -> ModuleType:
    main = ModuleType("__main__")
    vars(main).update(attributes, __builtins__=builtins)
    return main


def _execute(main: Any, explain: bool) -> int:
    # Unlike runpy, leave it there: threads, exit handlers and pickle look for `__main__` later.
    sys.modules["__main__"] = main
    try:
        if main.__spec__:
            code = main.__loader__.get_code(main.__spec__.name)
        else:
            source = Path(main.__file__).read_bytes()
            code = compile(source, main.__file__, "exec", dont_inherit=True)
        exec(code, vars(main))
    except SystemExit as request:
        if request.code is None or isinstance(request.code, int):
            return request.code or 0
        print(request.code, file=sys.stderr)
        return 1
    except Exception as error:
        own_frames = error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook(type(error), error.with_traceback(own_frames), own_frames)
        if explain and hints.is_from_tensorflow_1(error):
            print(f"estkit: {hints.ADVICE}", file=sys.stderr)
        return 1
    return 0
