"""Locks and signals, as another process sees them."""

import os
import signal
import time

import pytest
import tensorflow as tf

from estkit import UsageError, training
from tests.training import toy
from tests.training.processes import LIFETIME_SECONDS, exit_code, until

pytestmark = pytest.mark.slow


def hold_lock(directory):
    with training.lock(directory):
        with training.lock(f"{directory}/../{directory.name}"):
            pass
        (directory / "held").touch()
        time.sleep(LIFETIME_SECONDS)


def test_a_second_trainer_is_refused_until_the_first_is_dead(tmp_path, processes):
    directory = tmp_path / "new" / "model"
    first = processes.start(hold_lock, directory)
    until(lambda: (directory / "held").exists() or first.exitcode)
    with pytest.raises(UsageError, match="Another process is training"):
        toy.fit(toy.estimator(directory))
    first.kill()
    first.join()
    assert toy.fit(toy.estimator(directory), max_steps=1).global_step == 1


@pytest.mark.parametrize(
    ("name", "message"),
    [("file/model", "Cannot write to the model directory"), ("run[1]", "wildcards")],
)
def test_unusable_directories(tmp_path, name, message):
    (tmp_path / "file").touch()
    with pytest.raises(UsageError, match=message), training.lock(tmp_path / name):
        pass


def test_a_second_ctrl_c_interrupts():
    with training.stop_signals() as outer, training.stop_signals() as inner:
        assert not inner
        signal.raise_signal(signal.SIGINT)
        assert outer.signal == inner.signal == signal.SIGINT
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)


def wait_inside_tensorflow(ready):
    with training.stop_signals(), tf.Graph().as_default(), tf.compat.v1.Session() as session:
        never = tf.queue.FIFOQueue(1, tf.float32).dequeue()
        with tf.control_dependencies([tf.io.write_file(str(ready), "")]):
            session.run([never, tf.no_op()])


def test_a_second_signal_ends_a_process_that_is_stuck_in_tensorflow(tmp_path, processes):
    process = processes.start(wait_inside_tensorflow, tmp_path / "ready")
    until(lambda: (tmp_path / "ready").exists() or process.exitcode)
    os.kill(process.pid, signal.SIGINT)
    os.kill(process.pid, signal.SIGTERM)
    assert exit_code(process) in (128 + signal.SIGINT, 128 + signal.SIGTERM)
