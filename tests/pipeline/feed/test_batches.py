from unittest import mock

import hypothesis.strategies as st
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given

from estkit.columns.graph import Ragged, row_splits, sequence_spec
from estkit.pipeline.feed import batches
from estkit.pipeline.feed.spool import Spool

ROWS, BATCH = 600, 16


def length_of(row):
    return row * 7 % 30


@pytest.fixture(scope="module")
def spool():
    """Row i has the label i, and `length_of(i)` steps that each hold i."""
    number = tf.TensorSpec([None], tf.int32)
    specs = {"label": number, "length": number, "steps": sequence_spec(tf.int32)}
    spool = Spool(specs, shards=3, seed=1, aligned_keys=["steps"])
    for rows in np.split(np.arange(ROWS, dtype=np.int32), 4):
        lengths = length_of(rows)
        steps = Ragged(np.repeat(rows, lengths), row_splits(lengths))
        spool.add({"label": rows, "length": lengths, "steps": steps})
    spool.finish()
    yield spool
    spool.close()


def labels(dataset, count):
    return [label.tolist() for _, label in dataset.take(count).as_numpy_iterator()]


def test_an_epoch_holds_each_row_once_and_differs_from_the_next(spool):
    count = batches.batches_per_epoch(spool, BATCH)
    found = labels(batches.training_batches(spool, BATCH, seed=0), 2 * count)
    first, second = np.concatenate(found[:count]), np.concatenate(found[count:])
    assert sorted(first) == sorted(second) == list(range(ROWS))
    assert set(map(frozenset, found[:count])) != set(map(frozenset, found[count:]))
    assert abs(np.corrcoef(first, np.arange(ROWS))[0, 1]) < 0.15


def test_rows_of_like_length_share_a_padded_batch(spool):
    real = padded = 0
    for features, rows in batches.training_batches(spool, BATCH, 0).take(40).as_numpy_iterator():
        time = np.arange(max(length_of(rows).max(), 1))
        expected = np.where(time < length_of(rows)[:, None], rows[:, None], -1)
        np.testing.assert_array_equal(features["steps"], expected)
        real, padded = real + length_of(rows).sum(), padded + expected.size
    assert padded < 1.3 * real  # Unsorted batches would hold about twice the real steps.


@pytest.mark.parametrize(("start", "stride"), [(7, 1), (45, 1), (2, 3), (41, 20)])
def test_a_resumed_or_sharded_stream_is_a_slice_of_the_whole(spool, start, stride):
    expected = labels(batches.training_batches(spool, BATCH, 5), 130)[start::stride]
    stream = batches.training_batches(spool, BATCH, 5, start=start, stride=stride)
    assert labels(stream, len(expected)) == expected


def test_evaluation_sees_each_row_once(spool):
    assert sorted(np.concatenate(labels(batches.evaluation_batches(spool), -1))) == [*range(ROWS)]


@given(st.lists(st.integers(0, 3), min_size=1, max_size=40), st.integers(1, 4))
def test_a_spool_gives_each_row_back_whole(lengths, shards):
    rows, lengths = np.arange(len(lengths)), np.array(lengths)
    steps = np.repeat(rows, lengths)[:, None] + np.array([0.5, np.nan], np.float32)
    specs = {"pair": tf.TensorSpec([None, 2], tf.int64), "steps": sequence_spec(tf.float32, (2,))}
    with mock.patch("estkit.pipeline.feed.spool._BUFFER_BYTES", 100):
        spool = Spool(specs, shards)
        for _ in range(3):
            ragged = Ragged(steps.astype(np.float32), row_splits(lengths))
            spool.add({"pair": np.stack([rows, -rows], 1), "steps": ragged})
        spool.finish()
    seen = []
    for shard in np.flatnonzero(spool.shard_rows):
        found = spool.read(shard)
        for (row, negated), values in zip(found["pair"], found["steps"].to_list(), strict=True):
            np.testing.assert_equal([negated, values], [-row, [[row + 0.5, np.nan]] * lengths[row]])
            seen.append(row)
    spool.close()
    assert sorted(seen) == sorted([*rows] * 3)
