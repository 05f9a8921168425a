"""Exports during a plain `estimator.train`."""

from __future__ import annotations

import os

import tensorflow as tf
from absl import logging

from estkit.bridge import deprecations
from estkit.errors import UsageError
from estkit.export.receivers import ReceiverFn
from estkit.formats.files import PathLike


class ExportHook(tf.compat.v1.train.SessionRunHook):
    """Exports each new checkpoint and the final one. Only the chief exports.

    If you pass your own `CheckpointSaverHook`, list it before this hook.

    Args:
        estimator: The Estimator whose `train` gets this hook. Its model directory must be local.
        serving_input_receiver_fn: As for `export_saved_model`.
        export_dir: Where the numbered exports go; by default `<model_dir>/export/latest`.
        exports_to_keep: Older exports are deleted. None keeps them all.
    """

    def __init__(
        self,
        estimator: tf.estimator.Estimator,
        serving_input_receiver_fn: ReceiverFn,
        export_dir: PathLike | None = None,
        exports_to_keep: int | None = 5,
    ) -> None:
        if "://" in estimator.model_dir:
            raise UsageError(
                f"ExportHook needs a local model_dir, not {estimator.model_dir}. "
                "Use tf.estimator.LatestExporter with train_and_evaluate."
            )
        self._estimator = estimator
        self._exporter = tf.estimator.LatestExporter(
            "latest", serving_input_receiver_fn, exports_to_keep=exports_to_keep
        )
        default_dir = os.path.join(estimator.model_dir, "export", "latest")
        self._export_dir = os.fspath(export_dir or default_dir)
        self._state_file = os.path.join(estimator.model_dir, "checkpoint")
        self._stamp: tuple[int, int] | None = None
        self._handled_step = 0

    def after_create_session(
        self, session: tf.compat.v1.Session, coord: tf.train.Coordinator
    ) -> None:
        """Passes over the checkpoint that a run starts from: it is untrained, or an old one."""
        self._handled_step = _global_step(session)

    def after_run(
        self, run_context: tf.estimator.SessionRunContext, run_values: tf.estimator.SessionRunValues
    ) -> None:
        """Exports if a checkpoint has been saved."""
        if (stamp := self._read_stamp()) != self._stamp:
            self._stamp = stamp
            self._export_if_new(is_final=False)

    def end(self, session: tf.compat.v1.Session) -> None:
        """Exports the last step, which Estimator's own saver hook has just saved."""
        self._export_if_new(is_final=True)
        step = _global_step(session)
        if self._estimator.config.is_chief and step > self._handled_step:
            logging.warning(
                "Step %d has no checkpoint and was not exported. Turn checkpoints on, and list "
                "ExportHook after any CheckpointSaverHook of your own.",
                step,
            )

    def _read_stamp(self) -> tuple[int, int] | None:
        """Changes with every save, and is cheap enough to read at every step."""
        try:
            status = os.stat(self._state_file)
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_mtime_ns

    @deprecations.silenced()
    def _export_if_new(self, is_final: bool) -> None:
        checkpoint = self._estimator.config.is_chief and self._estimator.latest_checkpoint()
        if not checkpoint:
            return
        step = int(tf.train.load_variable(checkpoint, tf.compat.v1.GraphKeys.GLOBAL_STEP))
        if step > self._handled_step:
            self._exporter.export(self._estimator, self._export_dir, checkpoint, None, is_final)
            self._handled_step = step


def _global_step(session: tf.compat.v1.Session) -> int:
    return int(session.run(tf.compat.v1.train.get_global_step(session.graph)))
