import platform
from unittest import mock

import pytest
import tensorflow as tf

import estkit
from estkit.runtime import allocator

# In glibc's malloc.h and mallopt(3).
M_TOP_PAD, M_MMAP_THRESHOLD, DEFAULT_TOP_PAD = -2, -3, 128 * 1024
RAISED = 64 * 2**20


@pytest.fixture
def paddings(monkeypatch):
    """Each value that is given to M_TOP_PAD."""
    values, libc = [], mock.Mock()
    libc.mallopt = lambda option, size: option == M_TOP_PAD and values.append(size)
    monkeypatch.setattr(allocator, "ctypes", mock.Mock(CDLL=lambda _: libc))
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", "2.36"))
    for name in (*allocator.LIMITS, "GLIBC_TUNABLES"):
        monkeypatch.delenv(name, raising=False)
    return values


def test_the_last_of_overlapping_blocks_lowers_the_limits(paddings):
    first, second = allocator.keeping_freed_memory(), allocator.keeping_freed_memory()
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert paddings == [RAISED]
    assert paddings == [RAISED, DEFAULT_TOP_PAD]


def test_another_c_library_is_left_alone(paddings, monkeypatch):
    monkeypatch.setattr(platform, "libc_ver", lambda: ("", ""))
    with allocator.keeping_freed_memory():
        assert not paddings


@pytest.mark.parametrize(
    ("name", "value"), [("MALLOC_TOP_PAD_", "0"), ("GLIBC_TUNABLES", "glibc.malloc.top_pad=0")]
)
def test_the_users_own_limits_are_left_alone(paddings, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with allocator.keeping_freed_memory():
        assert not paddings


def input_fn(*_):
    return tf.data.Dataset.from_tensors(({"x": [1.0]}, [0])).repeat()


def test_building_a_graph_changes_no_limit(paddings):
    with tf.Graph().as_default():
        estkit.dnn_model_fn({"x": tf.ones([1])}, tf.constant([0]), "train", {"hidden_units": []})
    assert not paddings


def test_a_run_that_fails_lowers_the_limits_and_leaves_its_session_as_it_was(paddings, tmp_path):
    seen = []

    class Fail(tf.estimator.SessionRunHook):
        def after_run(self, context, values):
            seen.append((list(paddings), "run" in vars(context.session)))
            raise ZeroDivisionError

    estimator = tf.estimator.Estimator(estkit.dnn_model_fn, tmp_path, params={"hidden_units": []})
    with pytest.raises(ZeroDivisionError):
        estimator.train(input_fn, [Fail()])
    assert seen == [([RAISED], False)]
    assert paddings == [RAISED, DEFAULT_TOP_PAD]

    estkit.training.fit(estimator, input_fn, {}, max_steps=2, progress=False)
    assert paddings == [RAISED, DEFAULT_TOP_PAD] * 2


def test_a_threshold_that_is_lowered_during_a_run_is_raised_for_the_next_step(
    paddings, monkeypatch, tmp_path
):
    options, seen = {}, []
    libc = mock.Mock(mallopt=options.__setitem__)
    monkeypatch.setattr(allocator, "ctypes", mock.Mock(CDLL=lambda _: libc))

    class Lower(tf.estimator.SessionRunHook):
        def after_run(self, context, values):
            seen.append(options[M_MMAP_THRESHOLD])
            libc.mallopt(M_MMAP_THRESHOLD, 128 * 1024)

    estimator = tf.estimator.Estimator(estkit.dnn_model_fn, tmp_path, params={"hidden_units": []})
    estimator.train(input_fn, [Lower()], steps=3)
    assert seen == [32 * 2**20] * 3
