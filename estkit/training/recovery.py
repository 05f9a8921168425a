"""Puts a model directory in order after a crash."""

from __future__ import annotations

import itertools
import logging
import shutil
from pathlib import Path

from estkit.formats.files import UNFINISHED_SUFFIX, PathLike, atomic_writer
from estkit.training import checkpoints
from estkit.training.checkpoints import BASENAME, BEST_DIR, STATE_FILE, Checkpoint
from estkit.training.locking import lock

SET_ASIDE_DIR = "set_aside"

_LEFTOVERS = (
    f"{BASENAME}-*_temp*",
    f"{BASENAME}-*.tempstate*",
    f"{BASENAME}-*.meta.tmp*",
    f"{STATE_FILE}.tmp*",
    "export/temp-[0-9]*",
    "export/*/temp-[0-9]*",
    f"**/*{UNFINISHED_SUFFIX}",
)
_log = logging.getLogger("estkit")


def recover(model_dir: PathLike) -> str | None:
    """Makes the newest good checkpoint the current one and returns it, or None if there is none.

    Damaged checkpoints move to `set_aside/` with a warning. What killed saves and killed exports
    left behind is deleted.
    """
    directory = Path(model_dir)
    with lock(directory), checkpoints.writing_to(directory):
        listed = checkpoints.committed(directory)
        _clear_leftovers(directory, listed)
        if not listed and checkpoints.on_disk(directory):
            _log.warning("%s is missing or damaged, and is rebuilt.", directory / STATE_FILE)
        good = (
            _up_to_last_good(listed)
            or _up_to_last_good(checkpoints.on_disk(directory))
            or _fall_back_on_best(directory)
        )
        _write_state(directory, good)
    return good[-1].path if good else None


def _up_to_last_good(candidates: list[Checkpoint]) -> list[Checkpoint]:
    remaining = list(candidates)
    while remaining and not remaining[-1].is_intact():
        _set_aside(remaining.pop(), "is damaged")
    return remaining


def _clear_leftovers(directory: Path, listed: list[Checkpoint]) -> None:
    for checkpoint in checkpoints.on_disk(directory):
        if checkpoint in listed:
            continue
        if Path(f"{checkpoint.path}_temp").exists() and not checkpoint.is_intact():
            checkpoint.delete()  # killed while saving
        elif listed and checkpoint.step > listed[-1].step:
            _set_aside(checkpoint, f"is newer than the one that the file {STATE_FILE!r} names")
        elif listed and not checkpoint.index.exists():
            checkpoint.delete()  # killed while rotating
    for path in [path for pattern in _LEFTOVERS for path in directory.glob(pattern)]:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def _set_aside(checkpoint: Checkpoint, reason: str) -> None:
    files = checkpoint.files()
    if not files:
        _log.warning("Checkpoint %s is missing, and is passed over.", checkpoint.path)
        return
    folders = (checkpoint.directory / SET_ASIDE_DIR / str(n) for n in itertools.count(1))
    folder = next(folder for folder in folders if not folder.exists())
    folder.mkdir(parents=True)
    for file in files:
        file.rename(folder / file.name)
    _log.warning("Checkpoint %s %s. It is set aside in %s.", checkpoint.path, reason, folder)


def _fall_back_on_best(directory: Path) -> list[Checkpoint]:
    for kept in reversed(checkpoints.on_disk(directory / BEST_DIR)):
        if kept.is_intact():
            _log.warning("Going back to %s, the last good checkpoint.", kept.path)
            return [kept.link_into(directory)]
    return []


def _write_state(directory: Path, good: list[Checkpoint]) -> None:
    state = directory / STATE_FILE
    if not good:
        state.unlink(missing_ok=True)
        return
    text = f'model_checkpoint_path: "{good[-1].name}"\n' + "".join(
        f'all_model_checkpoint_paths: "{checkpoint.name}"\n' for checkpoint in good
    )
    if not state.exists() or state.read_bytes() != text.encode():
        with atomic_writer(state) as file:
            file.write(text)
