"""Which class is the positive one, and the probability at which a prediction turns to it."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import final

import numpy as np

from estkit.data import Label
from estkit.errors import UsageError, suggestion
from estkit.formats import files
from estkit.targets.classes import identity

DECISION_FILE = "decision.json"
THRESHOLD_NEEDS = "--threshold needs two classes or a multilabel task"

_FORMAT_VERSION = 1
_AFFIRMATIVE = {identity("1"), "true", "yes"}


@final
@dataclasses.dataclass(frozen=True)
class Decision:
    """An export keeps its own in `assets.extra`. One that has none was made with the defaults.

    Attributes:
        positive_label: One of two classes; by default the second.
        threshold: It, or each of many labels, is predicted where its probability is above this.
        tag_scheme: The rules that a predicted sequence of entity tags keeps to, if any.
    """

    positive_label: str | None = None
    threshold: float = 0.5
    tag_scheme: str | None = None

    def save(self, path: files.PathLike) -> None:
        files.write_json(path, self, _FORMAT_VERSION)

    @classmethod
    def of_export(cls, export_dir: Path) -> Decision:
        path = export_dir / "assets.extra" / DECISION_FILE
        return files.read_json(path, cls, _FORMAT_VERSION) if path.exists() else cls()


def usual_positive(classes: Sequence[str], counts: np.ndarray) -> str:
    """1, true or yes if it is among the two classes, and else the rarer."""
    affirmative = [name for name in classes if identity(name.casefold()) in _AFFIRMATIVE]
    return affirmative[0] if len(affirmative) == 1 else classes[int(counts[1] <= counts[0])]


def named_class(label: Label, given: object) -> str:
    """The class that a user's `positive_label` stands for."""
    spelt = str(given).strip()
    same = (name for name in label.classes if identity(name) == identity(spelt))
    if (found := spelt if spelt in label.classes else next(same, None)) is None:
        raise UsageError(
            f"--positive_label {spelt!r} is not a class of {label.name!r}. "
            f"{suggestion(spelt, label.classes)}"
        )
    return found


def needless(rule: str, label: Label, task: str) -> UsageError:
    """The error for a flag that means nothing for this label."""
    classes = f" of {len(label.classes):,} classes" if label.classes else ""
    return UsageError(f"{rule}, and {label.name!r} is a {task} label{classes}. Leave it out.")
