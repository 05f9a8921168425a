"""The evaluations so far, the best checkpoint and the patience count, kept across restarts."""

from __future__ import annotations

import dataclasses
import logging
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypedDict

from estkit.errors import UsageError
from estkit.formats import files
from estkit.training import checkpoints
from estkit.training.checkpoints import BEST_DIR, Checkpoint

SCORES_FILE = "scores.json"
_FORMAT_VERSION = 2  # Version 1 has NaN where this has null.
# A hard link shares any damage to its original, so the best but one stays as a fallback.
_KEPT = 2

_log = logging.getLogger("estkit")


# By name: a number, or nested lists of numbers.
Metrics: TypeAlias = dict[str, Any]
Migrations: TypeAlias = dict[int, Callable[[files.Json], files.Json]]  # as `read_json` takes them


class Evaluation(TypedDict):
    """The scores of one checkpoint."""

    step: int
    metrics: dict[str, Metrics]  # by the evaluation set's name


@dataclasses.dataclass(frozen=True)
class Goal:
    """What makes a checkpoint the best."""

    eval_set: str
    metric: str
    higher_is_better: bool | int  # A stored run may have been given 0 or 1.

    def __str__(self) -> str:
        extreme = "highest" if self.higher_is_better else "lowest"
        return f"the {extreme} {self.metric} on {self.eval_set!r}"

    def value(self, evaluation: Evaluation) -> float:
        """The evaluation's score on this goal."""
        return evaluation["metrics"][self.eval_set][self.metric]

    def cost(self, evaluation: Evaluation) -> float:
        """The score as something to minimise. One that is not finite is the worst."""
        value = self.value(evaluation)
        if not math.isfinite(value):
            return math.inf
        return -value if self.higher_is_better else value


@dataclasses.dataclass(frozen=True)
class _ScoresFile:
    """The content of `scores.json`."""

    goal: Goal
    kept: list[Evaluation]  # The best checkpoint comes last.
    history: list[Evaluation]

    @classmethod
    def load(cls, path: Path, migrations: Migrations | None = None) -> _ScoresFile:
        stored = files.read_json(path, cls, _FORMAT_VERSION, migrations)
        return cls(stored.goal, _with_nan(stored.kept), _with_nan(stored.history))

    def save(self, path: Path) -> None:
        files.write_json(path, files.finite(vars(self)), _FORMAT_VERSION)


def _with_nan(value: Any) -> Any:
    """Undoes `files.finite`."""
    if isinstance(value, dict):
        return {key: _with_nan(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_with_nan, value))
    return math.nan if value is None else value


def best_checkpoint(model_dir: files.PathLike) -> str | None:
    """The best checkpoint if any was scored, else the newest intact one. Changes no file."""
    directory = Path(model_dir)
    scores = directory / BEST_DIR / SCORES_FILE
    kept = _ScoresFile.load(scores).kept if scores.exists() else []
    candidates = checkpoints.committed(directory) or checkpoints.on_disk(directory)
    candidates += [Checkpoint(scores.parent, evaluation["step"]) for evaluation in kept]
    for candidate in reversed(candidates):
        if candidate.is_intact():
            return candidate.path
        _log.warning("Checkpoint %s is damaged, and is passed over.", candidate.path)
    return None


def stored_history(
    model_dir: files.PathLike, migrations: Migrations | None = None
) -> list[Evaluation]:
    """Every evaluation so far."""
    path = Path(model_dir, BEST_DIR, SCORES_FILE)
    return _ScoresFile.load(path, migrations).history if path.exists() else []


def migrate(model_dir: files.PathLike, migrations: Migrations) -> None:
    """Rewrites the stored scores in today's format. Hold the directory's lock."""
    path = Path(model_dir, BEST_DIR, SCORES_FILE)
    if migrations and path.exists():
        with checkpoints.writing_to(Path(model_dir)):
            _ScoresFile.load(path, migrations).save(path)


class Scoreboard:
    """The contents of `best/`. Checkpoints go in before the file names them, and out after."""

    def __init__(self, model_dir: Path, goal: Goal, tolerance: float = 0.0) -> None:
        self.directory = model_dir / BEST_DIR
        self.goal = goal
        self._tolerance = tolerance
        self.history: list[Evaluation] = []
        self._kept: list[Evaluation] = []
        self.reload()

    @property
    def best(self) -> Evaluation | None:
        """The best checkpoint's scores, if any has had a finite score on the goal."""
        return self._kept[-1] if self._kept else None

    @property
    def last_step(self) -> int:
        """The step of the latest evaluation, or 0."""
        return self.history[-1]["step"] if self.history else 0

    @property
    def evaluations_since_best(self) -> int:
        """What patience counts. It does not start before there is a best."""
        best_step = self.best["step"] if self.best else self.last_step
        return sum(evaluation["step"] > best_step for evaluation in self.history)

    def reload(self) -> None:
        """Reads the file again, which another process may have written."""
        path = self.directory / SCORES_FILE
        if not path.exists():
            return
        scores = _ScoresFile.load(path)
        if scores.goal != self.goal:
            raise UsageError(
                f"The run in {self.directory.parent} keeps the checkpoint with {scores.goal}, not "
                f"{self.goal}. Ask for the same, or choose another model directory."
            )
        self.history, self._kept = scores.history, scores.kept

    def record(self, evaluation: Evaluation) -> None:
        """Notes the scores of a checkpoint that is already linked into `directory`."""
        if self.goal.cost(evaluation) < self._best_threshold():
            self._kept = [*self._kept, evaluation][-_KEPT:]
        scalars = {
            name: {key: value for key, value in metrics.items() if not isinstance(value, list)}
            for name, metrics in evaluation["metrics"].items()
        }
        self.history.append({"step": evaluation["step"], "metrics": scalars})
        self._save()

    def rewind(self, step: int) -> None:
        """Forgets what came after `step`, where training resumes, and any damaged best."""
        before = len(self.history)
        self._kept = [kept for kept in self._kept if kept["step"] <= step]
        while self.best and not Checkpoint(self.directory, self.best["step"]).is_intact():
            lost = Checkpoint(self.directory, self._kept.pop()["step"])
            _log.warning("The best checkpoint, %s, is damaged. Choosing another.", lost.path)
            step = self._kept[-1]["step"] if self._kept else 0
        self.history = [evaluation for evaluation in self.history if evaluation["step"] <= step]
        if self.best is None and self._best_threshold() < math.inf:
            self.history = []  # The best of them is gone, so what is on disk is scored again.
        if len(self.history) != before:
            self._save()
        self._prune()

    def _best_threshold(self) -> float:
        """The cost to beat: the lowest ever plus the tolerance, so that the best cannot drift."""
        lowest = min(map(self.goal.cost, self.history), default=math.inf)
        return lowest + self._tolerance * abs(lowest) if math.isfinite(lowest) else lowest

    def _save(self) -> None:
        _ScoresFile(self.goal, self._kept, self.history).save(self.directory / SCORES_FILE)
        self._prune()

    def _prune(self) -> None:
        wanted = {kept["step"] for kept in self._kept}
        for checkpoint in checkpoints.on_disk(self.directory):
            if checkpoint.step not in wanted:
                checkpoint.delete()
