"""Which loss a numeric label gets, and which lists are vectors."""

import numpy as np
import pyarrow as pa
import pytest

from estkit import UsageError, data
from estkit.data import Label
from estkit.targets import LabelItems, losses
from tests.stored.examples import write

RANDOM = np.random.default_rng(0)
NORMAL = RANDOM.normal(size=1000)
PRICES, COUNTS = np.exp(7 + 0.7 * NORMAL), RANDOM.poisson(np.exp(0.5 * NORMAL))


def loss_of(values, given=None, name="y"):
    values = np.asarray(values, float)
    label = Label(name, "regression", width=values.shape[1] if values.ndim > 1 else None)
    items = LabelItems(values.ravel(), np.nonzero(np.ones_like(values))[0], np.ones(len(values)))
    return losses.choose(label, given, lambda: [items])


CHOICES = {
    "a bell curve": (NORMAL, "squared"),
    "a positive one": (50 + 10 * NORMAL, "squared"),
    "one with a wild value": ([*50 + 10 * NORMAL, 999999], "squared"),
    "one with a second, higher hump": ([*50 + 5 * NORMAL, *150 + NORMAL[:30]], "squared"),
    "a long tail that starts below 0": (PRICES - 500, "squared"),
    "years": (2000 + RANDOM.geometric(0.2, 1000), "squared"),
    "mostly poor ratings": (RANDOM.choice(5, 1000, p=[0.6, 0.2, 0.1, 0.09, 0.01]) + 1, "squared"),
    "such ratings from 0": (RANDOM.choice(5, 1000, p=[0.6, 0.15, 0.1, 0.05, 0.1]), "squared"),
    "prices": (PRICES, "gamma"),
    "whole prices": (PRICES.round(), "gamma"),
    "prices with a code for unknown": ([*PRICES, -9999999], "gamma"),
    "counts": (COUNTS, "poisson"),
    "rare events": (RANDOM.poisson(0.1, 1000), "poisson"),
    "counts from 1": (RANDOM.geometric(0.1, 1000), "poisson"),
    "amounts that are often 0": (PRICES * (COUNTS > 0), "poisson"),
    "a vector of prices and counts": (np.c_[PRICES, COUNTS], "poisson"),
    "a vector with one bell curve": (np.c_[PRICES, 50 + NORMAL], "squared"),
}


@pytest.mark.parametrize(("values", "expected"), CHOICES.values(), ids=CHOICES)
def test_the_loss_follows_the_label(values, expected):
    assert loss_of(values) == expected


def test_far_labels_are_learnt_if_they_are_many_and_varied(caplog):
    assert losses.learnt_range(np.append(NORMAL, [5000] * 12))[1] < 5000
    assert losses.learnt_range(np.append(NORMAL, 5000 + NORMAL[:3]))[1] < 4000
    group = np.append(NORMAL, 5000 + NORMAL[:12])
    assert losses.learnt_range(group)[1] == np.inf
    loss_of(group)
    assert "so they are learnt" in caplog.text


def test_a_name_tells_a_short_scale_from_counts():
    assert loss_of(np.minimum(COUNTS, 8), name="user_rating") == "squared"


def test_a_named_loss_is_taken_unless_the_label_rules_it_out():
    assert loss_of(PRICES, "absolute") == "absolute"
    with pytest.raises(UsageError, match=r"above 0, and 'y' has 0\..*--loss poisson"):
        loss_of(COUNTS, "gamma")
    with pytest.raises(UsageError, match=r"0 or more, and 'y' has -1\..*--loss squared"):
        loss_of(COUNTS - 1, "poisson")


def label_of(lists, **given):
    steps = RANDOM.normal(size=(len(lists), 2)).tolist()  # as many as a pair of tags would need
    table = pa.table(
        {"x": steps if given.pop("steps", False) else NORMAL[: len(lists)], "y": lists}
    )
    return data.infer_schema(table, label="y", **given).label


def test_lists_of_numbers_are_a_vector_unless_they_could_be_classes():
    fractions, ids = NORMAL[:100].reshape(-1, 2).tolist(), [[1, 2], [2, 5], [1, 5]] * 20
    for lists in fractions, list(map(str, fractions)), COUNTS[:200].reshape(-1, 2).tolist():
        assert label_of(lists).width == 2
    assert label_of(fractions, steps=True).width == 2
    assert label_of(ids).task == "multilabel"
    assert label_of(ids, steps=True).task == "tagging"
    assert label_of(ids, task="regression").width == 2


@pytest.mark.parametrize(
    ("bad", "message"),
    [([1.5], "not a list of 2"), ([1.5, None], "missing label"), (None, "missing label")],
)
def test_a_bad_vector_is_named_by_its_line(bad, message, tmp_path):
    rows = [{"x": n / 4, "y": [n / 8, 0.5]} for n in range(20)]
    path = write(tmp_path / "rows.jsonl", [*rows, {"x": 1, "y": bad}])
    with pytest.raises(UsageError, match=f"line 21.*{message}"):
        data.infer_schema(path, label="y")
    if "missing" in message:
        assert data.infer_schema(path, data.ReadOptions(skip_unlabelled=True), label="y").rows == 20
