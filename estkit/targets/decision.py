"""Which class is the positive one, and the probability at which a prediction turns to it."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import final

from estkit.formats import files

DECISION_FILE = "decision.json"

_FORMAT_VERSION = 1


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
