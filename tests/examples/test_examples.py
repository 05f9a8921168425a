"""Each example learns the rule that made its data."""

import runpy
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(tmp_path):
    return lambda name: runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"](str(tmp_path))


def test_text_classification(run):
    assert run("text_classification") == ["weather", "food"]


def test_tagging(run):
    assert run("tagging") == [["DET", "NOUN", "VERB"], ["DET", "ADJ", "NOUN", "VERB"]]


def test_wide_and_deep(run):
    # The best that the wide part could do alone is 0.85, and the deep part 0.65.
    assert run("wide_and_deep")["accuracy"] > 0.93


def test_multi_task(run):
    metrics = run("multi_task")
    assert metrics["rmse/price"] < 0.3  # The prices have a standard deviation of 2.2.
    assert metrics["accuracy/quick"] > 0.93


def test_custom_model_fn(run):
    assert run("custom_model_fn")["accuracy"] > 0.95


def test_forecasting(run):
    metrics = run("forecasting")
    assert metrics["smape"] < 4 < metrics["baseline/smape"]  # The noise alone gives 2.4.


def test_tune_with_optuna():
    main = runpy.run_path(str(EXAMPLES / "tune_with_optuna.py"))["main"]
    _, accuracy = main(trials=1, folds=2, max_steps=25)
    assert accuracy > 0.85  # The commoner class is 0.63 of the rows.
