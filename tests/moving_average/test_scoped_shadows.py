"""Checkpoints whose shadows TensorFlow's own ExponentialMovingAverage has named."""

import pytest
import tensorflow as tf

from estkit import MovingAverageOptimizer, UsageError
from estkit.moving_average import raw_checkpoint
from estkit.moving_average.saver import SwappingSaver
from tests.optimizers.support import initialize, read_checkpoint, v1

# "w" and "model/w" end alike, and in the scope "model" one's shadow has the other's usual name.
RAW = {"w": [1.0, 2.0], "model/w": [3.0, 4.0], "model/inner/b": [5.0, 6.0]}
AVERAGES = {name: [10 * value for value in values] for name, values in RAW.items()}


def weights(parts=None):
    partitioner = parts and v1.fixed_size_partitioner(parts)
    return {name: v1.get_variable(name, [2], partitioner=partitioner) for name in RAW}


def swapped_checkpoint(directory, scope, parts):
    with tf.Graph().as_default(), v1.Session() as session:
        variables = weights(parts)
        ema = v1.train.ExponentialMovingAverage(0.5)
        with v1.variable_scope(scope):
            ema.apply(v1.trainable_variables())
        entries = {}
        for name, whole in variables.items():
            (variable,) = whole if parts else [whole]
            shadow = ema.average(variable)
            session.run([variable.assign(RAW[name]), shadow.assign(AVERAGES[name])])
            key = shadow._save_slice_info.full_name if parts else shadow.op.name
            entries |= {name: [shadow], key: [variable]} if parts else {name: shadow, key: variable}
        return v1.train.Saver(entries).save(session, str(directory / "old"))


@pytest.mark.parametrize("parts_now", [None, 2])
@pytest.mark.parametrize("parts", [None, 1])
@pytest.mark.parametrize("scope", ["", "m", "model", "model/inner", "a_long_scope/for/training"])
def test_the_raw_weights_survive_either_name(session, tmp_path, scope, parts, parts_now):
    path = swapped_checkpoint(tmp_path, scope, parts)
    copied = read_checkpoint(raw_checkpoint(path, tmp_path / "raw"))
    assert {name: value.tolist() for name, value in copied.items()} == RAW

    values = {name: tf.convert_to_tensor(each) for name, each in weights(parts_now).items()}
    without_averages = SwappingSaver([])
    with v1.variable_scope(scope):
        optimizer = MovingAverageOptimizer("SGD")
        optimizer.minimize(tf.reduce_sum(list(values.values())))
    saver = optimizer.swapping_saver()
    for each in (without_averages, saver):
        initialize(session)
        each.restore(session, path)
        assert {name: value.tolist() for name, value in session.run(values).items()} == RAW
    saved = read_checkpoint(saver.save(session, str(tmp_path / "new")))
    assert {name: saved[name].tolist() for name in RAW} == AVERAGES


def test_an_average_of_the_users_own_is_not_taken_for_raw_weights(session, tmp_path):
    with v1.variable_scope("model"):
        w = v1.get_variable("w", initializer=1.0)
        ema = v1.train.ExponentialMovingAverage(0.5)
        ema.apply([w])
    session.run([w.assign(2.0), ema.average(w).assign(3.0)])
    path = v1.train.Saver().save(session, str(tmp_path / "plain"))
    optimizer = MovingAverageOptimizer("SGD")
    optimizer.minimize(w * w)
    optimizer.swapping_saver().restore(session, path)
    assert session.run([w, *optimizer.variables(), ema.average(w)]) == [2, 2, 3]


def test_two_scoped_shadows_of_one_variable_are_refused(session, tmp_path):
    w = v1.get_variable("w", initializer=1.0)
    for scope in "ab":
        with v1.variable_scope(scope):
            v1.train.ExponentialMovingAverage(0.5).apply([w])
    initialize(session)
    path = v1.train.Saver().save(session, str(tmp_path / "plain"))
    with pytest.raises(UsageError, match=r"both a/w/\w+ and b/w/\w+ for w"):
        raw_checkpoint(path, tmp_path / "raw")
