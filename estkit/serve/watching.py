"""Notices a new export in a model directory, once it has stopped changing."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple, final

from estkit.errors import UsageError
from estkit.export.folders import find_export
from estkit.formats.files import PathLike


class _Sighting(NamedTuple):
    export_dir: Path
    files: frozenset[tuple[Path, int, int]]  # with their sizes and times


@final
class Watch:
    """Follows `find_export(model_dir)`, which at the start is `first`."""

    def __init__(self, model_dir: PathLike) -> None:
        self._model_dir = model_dir
        self._reported = self._look()
        self._last: _Sighting | None = self._reported
        self.first = self._reported.export_dir

    def poll(self) -> Path | None:
        """A new or changed export, once its files have stayed the same since the last call.

        A folder that is being copied may load without its last files, and then answer wrongly.
        One that failed to load comes up again if its files change.
        """
        before = self._last
        try:
            self._last = now = self._look()
        except (UsageError, OSError):  # Files come and go while an export is replaced.
            self._last = None
            return None
        if now != before or now == self._reported:
            return None
        self._reported = now
        return now.export_dir

    def _look(self) -> _Sighting:
        export_dir = find_export(self._model_dir)
        stats = ((path, path.stat()) for path in export_dir.rglob("*") if path.is_file())
        files = frozenset((path, stat.st_size, stat.st_mtime_ns) for path, stat in stats)
        return _Sighting(export_dir, files)
