import math
import os
import signal

import pytest
import tensorflow as tf

from estkit import UsageError, training
from estkit.training.scoreboard import Scoreboard
from tests.training import toy
from tests.training.toy import total


def curve(directory, tag):
    return [
        (event.step, value.simple_value)
        for file in sorted(directory.glob("events.*"))
        for event in tf.compat.v1.train.summary_iterator(str(file))
        for value in event.summary.value
        if value.tag == tag
    ]


def no_input(*position):
    raise AssertionError("No graph should be built.")


def test_scores_every_checkpoint_and_keeps_the_best_from_rotation(unbroken):
    directory, result = unbroken
    assert (result.global_step, result.best_step, result.stop) == (50, 20, "max_steps")
    assert result.metrics == {
        "valid": {"average_loss": 0, "loss": 0, "weight": 210, "pair": [210, -210]}
    }
    distances = {step: abs(total(step) - 210) for step in range(10, 51, 10)}
    assert result.history == [
        {"step": step, "metrics": {"valid": {"average_loss": d, "loss": d, "weight": total(step)}}}
        for step, d in distances.items()
    ]
    assert curve(directory / "eval_valid", "average_loss") == list(distances.items())
    assert toy.weight(result.best_checkpoint) == 210
    assert sorted(file.stem for file in directory.glob("*.index")) == [
        "model.ckpt-40",
        "model.ckpt-50",
    ]
    assert not [*directory.glob("*.meta"), *directory.glob("*.pbtxt")]


def test_a_finished_run_builds_nothing_and_gives_the_same_result(trained, assert_as_unbroken):
    model = toy.estimator(trained)
    assert_as_unbroken(training.fit(model, no_input, {"valid": no_input}, max_steps=50))


def test_more_steps_go_on_without_rewriting_the_restored_files(trained):
    restored = {file: file.stat().st_mtime_ns for file in trained.glob("model.ckpt-50.*")}
    result = toy.fit(toy.estimator(trained), max_steps=55)
    assert (result.global_step, result.best_step) == (55, 20)
    assert toy.steps_of(result) == [10, 20, 30, 40, 50, 55]
    assert toy.weight(trained) == total(55)
    assert restored == {file: file.stat().st_mtime_ns for file in trained.glob("model.ckpt-50.*")}


def test_patience_counts_evaluations_across_restarts(trained):
    for _ in range(2):
        result = toy.fit(toy.estimator(trained), max_steps=1000, patience=4)
        assert (result.global_step, result.best_step, result.stop) == (60, 20, "patience")
    result = toy.fit(toy.estimator(trained), max_steps=1000, patience=4, min_steps=75)
    assert (result.global_step, result.stop) == (80, "patience")


def test_first_set_decides_and_all_get_curves_from_one_graph_each(tmp_path, capsys):
    built = []

    def counted(input_fn):
        return lambda *position: built.append(input_fn) or input_fn(*position)

    sets = {"far": counted(toy.targets(0)), "near": counted(toy.targets(total(25)))}
    model = toy.estimator(tmp_path, save_summary_steps=8)
    result = training.fit(model, counted(toy.counting), sets, max_steps=25, higher_is_better=True)
    assert len(built) == 3
    assert result.best_step == 25
    assert curve(tmp_path / "eval_near", "loss") == [(10, 270), (20, 115), (25, 0)]
    assert curve(tmp_path, "batch") == curve(tmp_path, "loss") == [(n, n) for n in (1, 8, 16, 24)]
    assert [step for step, _ in curve(tmp_path, "global_step/sec")] == [8, 16, 24]
    [line] = [line for line in capsys.readouterr().err.splitlines() if " steps [" in line]
    assert line.startswith("100% 25/25 steps")
    assert line.endswith("far average_loss 325]")


def test_without_evaluation_the_last_is_best_and_warm_start_applies(unbroken, tmp_path):
    model = toy.estimator(tmp_path, warm_start_from=str(unbroken[0]), save_checkpoints_steps=None)
    result = training.fit(model, toy.counting, {}, max_steps=5, progress=False)
    last = str(tmp_path / "model.ckpt-5")
    assert result == training.FitResult(5, 5, last, {}, "max_steps", [])
    assert toy.weight(last) == total(50) + total(5)


def test_saving_by_the_clock_scores_each_save(tmp_path):
    model = toy.estimator(tmp_path, save_checkpoints_steps=None, save_checkpoints_secs=1e-9)
    assert toy.steps_of(toy.fit(model, max_steps=3)) == [1, 2, 3]


def test_input_that_runs_out_is_saved_and_scored(tmp_path):
    result = toy.fit(toy.estimator(tmp_path), train_input=lambda at: toy.counting(at).take(13))
    assert (result.global_step, result.stop, toy.steps_of(result)) == (13, "ended", [10, 13])


@pytest.mark.parametrize(("number", "step"), [(signal.SIGTERM, 7), (signal.SIGINT, 27)])
def test_a_signal_saves_and_changes_nothing_later(tmp_path, assert_as_unbroken, number, step):
    handler = signal.getsignal(number)
    hooks = toy.at_step(step - 1, lambda _: os.kill(os.getpid(), number))
    stopped = toy.fit(toy.estimator(tmp_path, hooks))
    assert (stopped.global_step, stopped.stop) == (step, "signal")
    assert toy.weight(tmp_path) == total(step)
    assert signal.getsignal(number) is handler
    assert_as_unbroken(toy.fit(toy.estimator(tmp_path)))


def test_a_signal_waits_for_the_end_of_an_accumulated_update(tmp_path):
    def model_fn(features, mode):
        batch, step = tf.reduce_sum(features["x"]), tf.compat.v1.train.get_global_step()
        train_op = step.assign_add(tf.cast(tf.equal(batch % 3, 0), tf.int64))
        hooks = toy.at_step(4, lambda _: signal.raise_signal(signal.SIGTERM))()
        return tf.estimator.EstimatorSpec(mode, loss=batch, train_op=train_op, training_hooks=hooks)

    def unlabelled(position):
        return toy.counting(position).map(lambda features, _: features)

    result = training.fit(tf.estimator.Estimator(model_fn, tmp_path), unlabelled, {}, max_steps=9)
    assert (result.global_step, result.stop) == (2, "signal")
    assert curve(tmp_path, "loss") == [(1, 3)]


def test_death_between_a_save_and_its_score_changes_nothing(
    tmp_path, assert_as_unbroken, monkeypatch
):
    record = Scoreboard.record

    def die_at_20(board, evaluation):
        if evaluation["step"] == 20:
            raise SystemExit
        record(board, evaluation)

    with monkeypatch.context() as patch:
        patch.setattr(Scoreboard, "record", die_at_20)
        with pytest.raises(SystemExit):
            toy.fit(toy.estimator(tmp_path))
    assert_as_unbroken(toy.fit(toy.estimator(tmp_path)))


def test_nan_loss_is_reported_and_not_saved(tmp_path):
    numbers = [*[1.0] * 19, math.nan]
    with pytest.raises(UsageError, match="NaN at step 20"):
        toy.fit(
            toy.estimator(tmp_path),
            train_input=lambda _: toy.batches(tf.data.Dataset.from_tensor_slices(numbers)),
        )
    assert toy.weight(tmp_path) == 10


def test_a_failed_check_in_the_graph_gives_its_own_words(tmp_path):
    def checked(number):
        with tf.control_dependencies([tf.Assert(number < 3, ["Too large:", number])]):
            return tf.identity(number)

    with pytest.raises(UsageError, match=r"^Too large: 3$"):
        toy.fit(
            toy.estimator(tmp_path),
            train_input=lambda _: toy.batches(tf.data.Dataset.range(9).map(checked)),
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_steps": 0}, "max_steps must be"),
        ({"max_steps": 1.5}, "max_steps must be"),
        ({"patience": 0}, "patience must be"),
        ({"min_steps": -1}, "min_steps must be"),
        ({"metric": "average_los", "train_input": no_input}, "Did you mean 'average_loss'"),
        ({"metric": "pair", "train_input": no_input}, "no scalar metric 'pair'"),
        ({"train_input": lambda at: toy.counting(at).take(0)}, "took no step"),
    ],
)
def test_mistakes_are_named(tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        toy.fit(toy.estimator(tmp_path), **options)


def test_another_goal_is_refused_and_overwrites_nothing(trained, assert_as_unbroken):
    with pytest.raises(UsageError, match="lowest average_loss on 'valid', not the highest weight"):
        toy.fit(toy.estimator(trained), metric="weight", higher_is_better=True, max_steps=60)
    assert_as_unbroken(toy.fit(toy.estimator(trained)))


def test_a_score_that_is_never_defined_leaves_the_last_checkpoint(tmp_path, caplog):
    undefined = {"valid": toy.targets(math.nan)}
    result = training.fit(
        toy.estimator(tmp_path), toy.counting, undefined, max_steps=30, patience=1, progress=False
    )
    assert (result.stop, toy.steps_of(result)) == ("max_steps", [10, 20, 30])
    assert toy.weight(result.best_checkpoint) == result.metrics["valid"]["weight"] == total(30)
    assert training.best_checkpoint(tmp_path) == result.best_checkpoint
    assert "average_loss was undefined at every checkpoint" in caplog.text
