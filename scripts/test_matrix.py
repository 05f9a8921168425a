#!/usr/bin/env python3
"""Runs the test suite on every supported TensorFlow release, and prints a Markdown table.

Each row gets its own environment, kept between runs, and two passes: the plain install, then the
tests marked `legacy` with tf-keras added. Arguments not listed below go to pytest.
"""

from __future__ import annotations

import argparse
import dataclasses
import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parent.parent

# The first row has the oldest Python that estkit allows; the last, the newest that TensorFlow does.
PYTHON_FOR_TENSORFLOW = {
    "2.15": "3.10",
    "2.16": "3.10",
    "2.17": "3.11",
    "2.18": "3.11",
    "2.19": "3.12",
    "2.20": "3.13",
    "2.21": "3.13",
    "2.22": "3.14",
}
HAS_KERAS_2 = "2.15"
# The oldest TensorFlow again, with the lowest version that estkit allows of each dependency.
FLOORS = "floors"
ROWS = [*PYTHON_FOR_TENSORFLOW, FLOORS]

COLUMNS = ("Row", "TensorFlow", "Python", "NumPy", "Keras", "Plain install", "With Keras 2")
PRINT_VERSIONS = """
import platform
from importlib.metadata import version
print(version("tensorflow"), platform.python_version(), version("numpy"), version("keras"))
"""


@dataclasses.dataclass(frozen=True)
class Outcome:
    summary: str
    passed: bool


@dataclasses.dataclass(frozen=True)
class Environment:
    tensorflow: str
    folder: Path
    pins: tuple[str, ...] = ()

    @property
    def python(self) -> Path:
        return self.folder / "bin" / "python"

    @property
    def tf_keras(self) -> Path:
        """Off the module path, so that the first pass sees what a plain install would."""
        return self.folder / "tf-keras"

    def build(self) -> None:
        if not self.python.exists():
            base = find_python(PYTHON_FOR_TENSORFLOW[self.tensorflow], self.folder.parent)
            if shutil.which("uv"):
                call("uv", "venv", "--quiet", "--python", base, self.folder)
            else:
                call(base, "-m", "venv", self.folder)
        self.install("--editable", f"{ROOT}[test]", f"tensorflow=={self.tensorflow}.*", *self.pins)
        if self.tensorflow != HAS_KERAS_2 and not (self.tf_keras / "tf_keras").exists():
            self.install("--no-deps", "--target", self.tf_keras, f"tf-keras=={self.tensorflow}.*")

    def install(self, *arguments: str | Path) -> None:
        if shutil.which("uv"):
            call("uv", "pip", "install", "--quiet", "--python", self.python, *arguments)
        else:
            call(self.python, "-m", "pip", "install", "--quiet", *arguments)

    def versions(self) -> list[str]:
        return subprocess.check_output([self.python, "-c", PRINT_VERSIONS], text=True).split()

    def test(self, pytest_arguments: list[str], *, legacy: bool) -> Outcome:
        variables = dict(os.environ)
        variables.pop("TF_USE_LEGACY_KERAS", None)
        variables.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each process recompiles TensorFlow.
        if legacy and self.tensorflow != HAS_KERAS_2:
            variables.update(TF_USE_LEGACY_KERAS="1", PYTHONPATH=str(self.tf_keras))
        report = self.folder / ("legacy.xml" if legacy else "plain.xml")
        report.unlink(missing_ok=True)
        marks = "legacy" if legacy else "not (legacy or conformance or download)"
        selection = ["-m", marks, f"--junitxml={report}"]
        command = [str(self.python), "-m", "pytest", "-q", *pytest_arguments, *selection]
        status = subprocess.call(command, cwd=ROOT, env=variables, stdout=sys.stderr)
        return read_outcome(report, status)


def environment_for(row: str, envs: Path) -> Environment:
    if row != FLOORS:
        return Environment(row, envs / f"tf{row}")
    # Python 3.10 lacks tomllib. There, pytest brings the same parser as tomli.
    toml = importlib.import_module("tomllib" if sys.version_info >= (3, 11) else "tomli")
    project = toml.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    pins = tuple(
        map(
            at_floor,
            project["dependencies"] + extras["report"] + extras["sklearn"] + extras["text"],
        )
    )
    return Environment(next(iter(PYTHON_FOR_TENSORFLOW)), envs / FLOORS, pins)


def at_floor(requirement: str) -> str:
    """The requirement, pinned to the lowest version that it allows."""
    versions, separator, marker = requirement.partition(";")
    pinned = versions.replace(">=", "==")
    if "==" not in pinned:
        raise ValueError(f"The dependency {requirement!r} has no floor. Give it one with >=.")
    return pinned + separator + marker


def call(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr)


def find_python(version: str, folder: Path) -> Path:
    """Looks in pyenv and on PATH, and else installs it from conda-forge into `folder`."""
    name = f"python{version}"
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    conda = folder / name
    on_path = shutil.which(name)
    candidates = [*pyenv.glob(f"versions/{version}.*/bin/{name}"), *conda.glob(f"bin/{name}")]
    for python in [*candidates, *([Path(on_path)] if on_path else [])]:
        # A version manager's shim is on PATH even for a version that it will not run.
        if subprocess.run([python, "-c", ""], capture_output=True).returncode == 0:
            return python
    if not shutil.which("micromamba"):
        raise FileNotFoundError(f"Install Python {version}, or micromamba to have it fetched.")
    call("micromamba", "create", "-qy", "-p", conda, "-c", "conda-forge", f"python={version}")
    return conda / "bin" / name


def read_outcome(report: Path, status: int) -> Outcome:
    """Sums up one pytest run from its exit status and its JUnit report."""
    if status == 5:
        return Outcome("none selected", passed=True)
    suite = ElementTree.parse(report).find("testsuite") if report.exists() else None
    if suite is None or status not in (0, 1):
        return Outcome(f"**pytest exited with {status}**", passed=False)
    total, skipped = int(suite.attrib["tests"]), int(suite.attrib["skipped"])
    failed = int(suite.attrib["failures"]) + int(suite.attrib["errors"])
    parts = [f"{total - failed - skipped} passed"]
    parts += [f"**{failed} failed**"] if failed else []
    parts += [f"{skipped} skipped"] if skipped else []
    return Outcome(", ".join(parts), passed=status == 0)


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "--rows",
        type=lambda text: text.split(","),
        default=ROWS,
        help="TensorFlow releases, such as 2.15,2.22, or floors (default: all)",
    )
    parser.add_argument(
        "--envs", type=Path, default=ROOT / ".venv-matrix", help="folder for the environments"
    )
    parser.add_argument("--build-only", action="store_true", help="make them, and run no tests")
    options, pytest_arguments = parser.parse_known_args()
    if unknown := [row for row in options.rows if row not in ROWS]:
        parser.error(f"--rows: {unknown[0]!r} is not one of {', '.join(ROWS)}")
    return options, pytest_arguments


def main() -> int:
    options, pytest_arguments = parse_arguments()
    table = [list(COLUMNS), ["---"] * len(COLUMNS)]
    outcomes: list[Outcome] = []
    for name in options.rows:
        print(f"== Row {name}", file=sys.stderr)
        environment = environment_for(name, options.envs.resolve())
        tensorflow = environment.tensorflow
        try:
            environment.build()
        except (FileNotFoundError, subprocess.CalledProcessError) as error:
            print(error, file=sys.stderr)
            versions = [tensorflow, PYTHON_FOR_TENSORFLOW[tensorflow], "", ""]
            passes = [Outcome("**not installed**", passed=False)] * 2
        else:
            versions = environment.versions()
            passes = [
                Outcome("not run", passed=True)
                if options.build_only
                else environment.test(pytest_arguments, legacy=legacy)
                for legacy in (False, True)
            ]
        table.append([name, *versions, *(outcome.summary for outcome in passes)])
        outcomes += passes
    for row in table:
        print("|", " | ".join(row), "|")
    return 0 if all(outcome.passed for outcome in outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
