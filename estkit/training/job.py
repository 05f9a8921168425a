"""How a cluster's tasks start and end together, through files in the shared model directory.

The chief rewrites `cluster/job.json` twice a second. Another task believes that file only once
it has seen it change, so nothing from an earlier run can mislead it, and no clocks are compared.
The others answer with empty files: `<task>.left` when they go, and `<task>.here` from an evaluator
that TF_CONFIG does not list.
"""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import logging
import math
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

from estkit.errors import UsageError, listing
from estkit.formats import files
from estkit.training.roles import EVALUATOR, Role
from estkit.training.signals import StopRequest

CLUSTER_DIR = "cluster"
_JOB_FILE = "job.json"
_FORMAT_VERSION = 1
_HEARTBEAT_SECONDS = 0.5
_POLL_SECONDS = 0.1
# A worker that has lost a parameter server looks again only after 30 seconds.
_LEAVE_SECONDS = 60.0
_RESTART_SECONDS = 120.0
SIGNAL_GRACE_SECONDS = 10.0
START_SECONDS = 7200.0  # as RunConfig.session_creation_timeout_secs

_log = logging.getLogger("estkit")


class Phase(enum.IntEnum):
    """How far the job has come."""

    STARTING = 0
    TRAINING = 1  # workers may join
    SCORING = 2  # workers leave; `step` is the last one
    STOPPING = 3  # the evaluator leaves
    ENDED = 4  # parameter servers leave


@dataclasses.dataclass(frozen=True)
class _Status:
    """The content of `job.json`."""

    phase: str
    step: int
    has_evaluator: bool
    error: str | None
    beat: str  # New at every write.


def wait_until(condition: Callable[[], object], timeout: float = math.inf) -> bool:
    """Polls `condition`, and returns whether it came true in time."""
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True


def wait_for(path: files.PathLike, timeout: float = START_SECONDS) -> None:
    """Waits until the chief has written `path`, for at most `timeout` seconds."""
    _await_file(Path(path), timeout, lambda: False)


def _await_file(path: Path, timeout: float, is_hopeless: Callable[[], bool]) -> None:
    if not wait_until(lambda: path.exists() or is_hopeless(), timeout):
        raise UsageError(
            f"{path} did not appear within {timeout:g} seconds. "
            "Check that the chief is running, and that all tasks share one model directory."
        )


@contextlib.contextmanager
def preparing(model_dir: Path, role: Role) -> Iterator[None]:
    """Around the chief's work before `fit`, under its lock. An error there ends the whole job."""
    with Leader(model_dir, role, StopRequest()) as leader:
        yield
        leader.stop_heartbeat()


def await_preparation(path: Path, role: Role) -> None:
    """As `wait_for`, for a file of the model directory that the chief is `preparing`."""
    job = Follower(path.parent, role)
    _await_file(path, START_SECONDS, job.chief_has_failed)
    if not path.exists():
        job.leave()


def without_steps(model_dir: Path, role: Role, stop: StopRequest) -> bool:
    """Ends a job that has nothing for the other tasks. Returns whether this is the chief."""
    if role.is_chief:
        with Leader(model_dir, role, stop):
            return True
    with Follower(model_dir, role) as follower:
        follower.await_start(stop, START_SECONDS)
    return False


class Leader:
    """The chief's side. Leaving the block tells any other tasks that the job has ended."""

    def __init__(self, model_dir: Path, role: Role, stop: StopRequest) -> None:
        self.phase = Phase.STARTING
        self.step = 0
        self._directory = model_dir / CLUSTER_DIR
        self._stop = stop
        self._error: str | None = None
        self._role = role
        self._has_evaluator = bool(role.tasks("evaluator"))
        self._finished = threading.Event()
        self._heartbeat = threading.Thread(target=self._beat, name="estkit-job", daemon=True)

    def has_evaluator(self) -> bool:
        """Whether an evaluator scores. One that TF_CONFIG omits counts once it shows up."""
        if self._role.cluster and (self._directory / f"{EVALUATOR}.here").exists():
            self._has_evaluator = True
        return self._has_evaluator

    def has_left(self, task: str) -> bool:
        """Whether the task of that name has said that it is gone."""
        return (self._directory / f"{task}.left").exists()

    def stop_heartbeat(self) -> None:
        """Stops updating `job.json`, so leaving the block no longer ends the other tasks."""
        if self._heartbeat.is_alive():
            self._finished.set()
            self._heartbeat.join()

    def __enter__(self) -> Leader:
        if self._role.cluster:
            self._directory.mkdir(exist_ok=True)
            for answer in [*self._directory.glob("*.here"), *self._directory.glob("*.left")]:
                answer.unlink(missing_ok=True)
            self._publish()
            self._heartbeat.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if not self._heartbeat.is_alive():
            return
        if error is not None:
            self._error = str(error).strip().partition("\n")[0] or type(error).__name__
        workers = [name for name in self._role.tasks("worker") if name != self._role.name]
        try:
            self._dismiss(Phase.STOPPING, workers + [EVALUATOR] * self.has_evaluator())
            self._dismiss(Phase.ENDED, self._role.tasks("ps"))
        finally:
            self.stop_heartbeat()
            self._publish()

    def _dismiss(self, phase: Phase, tasks: list[str]) -> None:
        self.phase = phase
        timeout = SIGNAL_GRACE_SECONDS if self._stop else _LEAVE_SECONDS
        if not wait_until(lambda: all(map(self.has_left, tasks)), timeout):
            silent = [task for task in tasks if not self.has_left(task)]
            _log.warning("The job is over, and %s did not answer.", listing(silent))

    def _beat(self) -> None:
        while not self._finished.wait(_HEARTBEAT_SECONDS):
            self._publish()

    def _publish(self) -> None:
        status = _Status(
            self.phase.name, self.step, self._has_evaluator, self._error, uuid.uuid4().hex
        )
        # The run loop reports a full disk; a missed heartbeat only delays the others.
        with contextlib.suppress(OSError):
            files.write_json(self._directory / _JOB_FILE, status, _FORMAT_VERSION)


class Follower:
    """Any other task's side. Leaving the block tells the chief, and raises if the chief failed."""

    def __init__(self, model_dir: Path, role: Role) -> None:
        self.phase = Phase.STARTING
        self.step = 0
        self.has_evaluator = False
        self._is_listed = role.name in role.tasks(role.type)
        self._path = model_dir / CLUSTER_DIR / _JOB_FILE
        self._left_file = self._path.with_name(f"{role.name}.left")
        self._error: str | None = None
        self._stale, self._since = self._read(), time.monotonic()

    def poll(self) -> Phase:
        """Reads the chief's latest status, and returns its phase."""
        status = self._read()
        if status and status != self._stale:
            self.phase, self.step, self._error = Phase[status.phase], status.step, status.error
            self.has_evaluator = status.has_evaluator
            if not (self._is_listed or self.has_evaluator):
                self._left_file.with_suffix(".here").touch()
        return self.phase

    def chief_has_failed(self) -> bool:
        """A failure from before this task began counts once no new chief has come in time."""
        self.poll()
        is_late = time.monotonic() - self._since > _RESTART_SECONDS
        if is_late and self._stale and self._stale.error and self._read() == self._stale:
            self.phase, self._error = Phase.ENDED, self._stale.error
        return self._error is not None

    def leave(self) -> None:
        """Tells the chief, and raises if the chief failed."""
        self._mark_left()
        if self._error is not None:
            raise UsageError(f"The chief failed: {self._error}")

    def await_start(self, stop: StopRequest, timeout: float) -> None:
        """Waits until the chief trains, or the job is over."""
        # The chief waits for no task that it does not know of, so such a task may be too late.
        old = self._stale
        too_late = not self._is_listed and old and old.phase == Phase.ENDED.name
        if too_late and not wait_until(lambda: self._read() != old or stop, _LEAVE_SECONDS):
            _log.warning("The job is over, and no chief has started another.")
            self.phase = Phase.ENDED
        if not wait_until(
            lambda: self.chief_has_failed() or self.phase > Phase.STARTING or stop, timeout
        ):
            raise UsageError(
                f"The chief did not start training within {timeout:g} seconds. Check that it is "
                f"running, and that all tasks share the directory {self._path.parent.parent}."
            )

    def __enter__(self) -> Follower:
        self._left_file.unlink(missing_ok=True)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        (self.leave if error is None else self._mark_left)()

    def _mark_left(self) -> None:
        with contextlib.suppress(OSError):  # The chief stops waiting by itself.
            self._left_file.touch()

    def _read(self) -> _Status | None:
        try:
            return files.read_json(self._path, _Status, _FORMAT_VERSION)
        except UsageError:
            return None  # not there yet, or being replaced on a network file system
