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
    assert json.loads((tmp_path / "best/scores.json").read_text(), parse_constant=str) == {
        "format_version": 1,
        "goal": {"eval_set": "held_out", "metric": "loss", "higher_is_better": False},
        "kept": [first],
        "history": [
            {"step": 5, "metrics": {"held_out": {"loss": 0.5}}},
            {"step": 10, "metrics": {"held_out": {"loss": "NaN"}}},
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
        chosen.append(board.best["step"])
    assert chosen == [1, 2, 3, 3, 5]
