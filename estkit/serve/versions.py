"""The version that answers requests, and the move from one to the next."""

from __future__ import annotations

import collections
import contextlib
import logging
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, final

from estkit.errors import UsageError, printable
from estkit.formats.files import PathLike
from estkit.serve.model import ServedModel, version_of
from estkit.serve.refusal import Refusal
from estkit.serve.settings import Settings
from estkit.serve.watching import Watch

_REMEMBERED = 10

_log = logging.getLogger("estkit")


class State(NamedTuple):
    """`name` is one of the protocol's: LOADING, AVAILABLE, UNLOADING or END."""

    name: str
    error: str = ""


@final
class Versions:
    """Loads the export that `model_dir` stands for, and on a thread each that takes its place."""

    def __init__(self, model_dir: PathLike, settings: Settings) -> None:
        self._settings = settings
        self._watch = Watch(model_dir)
        self.current = ServedModel(self._watch.first, settings)
        self._changed = threading.Condition(threading.Lock())
        self._users: collections.Counter[ServedModel] = collections.Counter()
        self._others: dict[int, State] = {}  # the latest last
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="estkit-versions", daemon=True)
        self._thread.start()

    @contextlib.contextmanager
    def using(self) -> Iterator[ServedModel]:
        """The current version, which stays loaded until the block ends."""
        with self._changed:
            if self._closing.is_set():
                raise Refusal(503, "The server is stopping.")
            model = self.current
            self._users[model] += 1
        try:
            yield model
        finally:
            with self._changed:
                self._users[model] -= 1
                self._changed.notify_all()

    def states(self) -> dict[int, State]:
        """Of the current version and of some recent ones, highest first."""
        with self._changed:
            states = self._others | {self.current.version: State("AVAILABLE")}
        return dict(sorted(states.items(), reverse=True))

    def close(self) -> None:
        """Returns once the open requests are answered and the model is released."""
        self._closing.set()
        self._thread.join()

    def _follow(self) -> None:
        while not self._closing.wait(self._settings.poll_seconds or None):
            if export_dir := self._watch.poll():
                self._move_to(export_dir)
        self._release(self.current)

    def _move_to(self, export_dir: Path) -> None:
        old, version = self.current, version_of(export_dir)
        self._note(version, State("LOADING"))
        try:
            new = ServedModel(export_dir, self._settings)
        except Exception as error:  # Whatever is wrong with it, the old one still works.
            reason = str(error) if isinstance(error, UsageError) else repr(error)
            _log.warning("Version %d stays in service. %s", old.version, printable(reason))
            self._note(version, State("END", reason))
            return
        self._note(old.version, State("UNLOADING"))
        with self._changed:
            self.current = new
        _log.info("Now serving version %d, from %s.", version, printable(str(export_dir)))
        self._release(old)
        self._note(old.version, State("END"))

    def _release(self, model: ServedModel) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._users[model])
            del self._users[model]
        model.close()

    def _note(self, version: int, state: State) -> None:
        with self._changed:
            self._others.pop(version, None)
            self._others[version] = state
            if len(self._others) > _REMEMBERED:
                del self._others[next(iter(self._others))]
