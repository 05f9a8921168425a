import json
import math

import pytest

from estkit import UsageError
from estkit.training.scoreboard import Goal, Scoreboard

GOAL = Goal("held_out", "loss", False)


def test_scores_keep_their_format_and_a_nan_survives(tmp_path):
    (tmp_path / "best").mkdir()
    board = Scoreboard(tmp_path, GOAL)
    first = {"step": 5, "metrics": {"held_out": {"loss": 0.5, "counts": [[1, 2]]}}}
    board.record(first)
    board.record({"step": 10, "metrics": {"held_out": {"loss": math.nan}}})
    assert json.loads((tmp_path / "best/scores.json").read_text()) == {
        "format_version": 2,
        "goal": {"eval_set": "held_out", "metric": "loss", "higher_is_better": False},
        "kept": [first],
        "history": [
            {"step": 5, "metrics": {"held_out": {"loss": 0.5}}},
            {"step": 10, "metrics": {"held_out": {"loss": None}}},
        ],
    }
    again = Scoreboard(tmp_path, GOAL)
    assert (again.best, again.evaluations_since_best) == (first, 1)
    assert math.isnan(GOAL.value(again.history[-1]))


def test_a_file_without_its_goal_is_refused_by_name(tmp_path):
    (tmp_path / "best").mkdir()
    (tmp_path / "best/scores.json").write_text('{"format_version": 1, "kept": [], "history": []}')
    with pytest.raises(UsageError, match=r"scores\.json.*goal"):
        Scoreboard(tmp_path, GOAL)


def test_a_tolerance_prefers_later_checkpoints_and_is_measured_from_the_lowest_loss(tmp_path):
    (tmp_path / "best").mkdir()
    board, chosen = Scoreboard(tmp_path, GOAL, tolerance=0.1), []
    for step, loss in enumerate([math.nan, 1.0, 1.08, 1.16, 1.09], 1):
        board.record({"step": step, "metrics": {"held_out": {"loss": loss}}})
        chosen.append(board.best and board.best["step"])
    assert chosen == [None, 2, 3, 3, 5]


@pytest.mark.parametrize("higher_is_better", [False, True])
def test_an_undefined_score_is_never_best_and_starts_no_patience(tmp_path, higher_is_better):
    (tmp_path / "best").mkdir()
    goal, seen = Goal("held_out", "precision", higher_is_better), []
    for step, score in enumerate([math.nan, math.nan, 0.0, math.nan], 1):
        board = Scoreboard(tmp_path, goal)
        if board.best is None:
            board.rewind(step - 1)  # As each restart does.
        board.record({"step": step, "metrics": {"held_out": {"precision": score}}})
        seen.append((board.best and board.best["step"], board.evaluations_since_best))
    assert seen == [(None, 0), (None, 0), (3, 0), (3, 1)]
    assert len(board.history) == 4


def test_a_file_of_version_1_opens_with_its_nan_and_its_best(tmp_path):
    (tmp_path / "best").mkdir()
    first = {"step": 5, "metrics": {"held_out": {"loss": math.nan}}}
    stored = {"format_version": 1, "goal": vars(GOAL), "kept": [first], "history": [first]}
    (tmp_path / "best/scores.json").write_text(json.dumps(stored))
    board = Scoreboard(tmp_path, GOAL)
    assert board.best["step"] == 5
    assert math.isnan(GOAL.value(board.best))
    board.record({"step": 10, "metrics": {"held_out": {"loss": 9.0}}})
    assert board.best["step"] == 10
