import itertools

import numpy as np
import pytest
import tensorflow as tf
from seqeval import metrics

from estkit import data, pipeline
from estkit.pipeline.scoring.outcomes import SingleLabelOutcomes
from estkit.pipeline.tasks._entities import SpanTags

BIO = ["B-LOC", "B-PER", "I-LOC", "I-PER", "O"]
BIOES = ["B-PER", "E-PER", "I-PER", "O", "S-PER"]


def is_legal(tags, scheme):
    for before, tag in itertools.pairwise(["O", *tags, "O"]):
        is_open, joins = before[0] in "BI", tag[0] in "IE"
        if joins and not (is_open and before[2:] == tag[2:]):
            return False
        if scheme == "bioes" and is_open and not joins:
            return False
    return True


@pytest.mark.parametrize("classes", [BIO, BIOES])
def test_scores_equal_seqevals_for_any_tags(classes):
    random = np.random.default_rng(0)
    truth, lengths = random.integers(0, 5, (200, 7)), random.integers(0, 8, 200)
    predicted = np.where(
        random.random(truth.shape) < 0.7, truth, random.integers(0, 5, truth.shape)
    )
    is_real = np.arange(7) < lengths[:, None]
    rows = np.nonzero(is_real)[0]
    steps = SingleLabelOutcomes(
        rows, np.ones(len(rows)), truth[is_real], predicted[is_real], None, None
    )
    totals = SpanTags.of(classes).totals(steps)
    found = totals.summarise(totals.amounts)
    tags = [
        [[classes[i] for i in row[:length]] for row, length in zip(ids, lengths, strict=True)]
        for ids in (truth, predicted)
    ]
    for name in ("precision", "recall", "f1"):
        assert found[f"entity_{name}"] == pytest.approx(getattr(metrics, f"{name}_score")(*tags))


@pytest.mark.parametrize(("classes", "scheme"), [(BIO, "bio"), (BIOES, "bioes")])
def test_decoding_gives_the_likeliest_legal_path(classes, scheme):
    probabilities = np.random.default_rng(0).dirichlet(np.ones(5), (20, 4)).astype(np.float32)
    lengths = np.arange(20) % 4 + 1
    found = SpanTags.of(classes).decode(tf.constant(probabilities), tf.constant(lengths), scheme)
    for steps, length, path in zip(probabilities, lengths, found.numpy(), strict=True):
        paths = itertools.product(range(5), repeat=length)
        legal = [each for each in paths if is_legal([classes[i] for i in each], scheme)]
        chances = [steps[np.arange(length), list(each)].prod() for each in legal]
        assert tuple(path[:length]) == legal[np.argmax(chances)]


def test_other_tags_are_not_spans():
    assert SpanTags.of(["NOUN", "O", "B-PER"]) is None
    assert SpanTags.of(["E", "O", "S"]) is None
    assert SpanTags.of(["B", "M", "S"]) is None
    assert SpanTags.of(["B-PER", "PER-I", "O"]) is None


@pytest.mark.parametrize(
    "spelt",
    [
        ["B-PER", "E-PER", "M-PER", "O", "S-PER"],
        ["B-PER", "L-PER", "I-PER", "O", "U-PER"],
        ["A-B-B", "A-B-E", "A-B-M", "O", "A-B-S"],
        ["person_B", "person_E", "person_I", "O", "person_S"],
    ],
)
def test_other_spellings_are_read_decoded_and_scored_as_bioes(spelt, tmp_path):
    truth = [[0, 2, 1, 3], [4, 0, 1, 3]] * 10
    path = tmp_path / "rows.txt"
    path.write_text("".join("".join(f"7 {spelt[i]}\n" for i in row) + "\n" for row in truth))
    assert data.infer_schema(path).label.classes == tuple(sorted(spelt))

    spans, rows = SpanTags.of(spelt), np.arange(20).repeat(4)
    assert spans.scheme([(np.ravel(truth), rows, None)]) == "bioes"
    noise = np.random.default_rng(0).dirichlet(np.ones(5) / 4, (20, 4))
    probabilities = tf.constant(noise + np.eye(5)[truth] / 4, tf.float32)
    predicted = spans.decode(probabilities, tf.fill([20], 4), "bioes").numpy()
    tags = [np.array(BIOES)[ids].tolist() for ids in (truth, predicted)]
    assert all(is_legal(row, "bioes") for row in tags[1])
    steps = SingleLabelOutcomes(rows, np.ones(80), np.ravel(truth), predicted.ravel(), None, None)
    totals = spans.totals(steps)
    assert (
        1 > totals.summarise(totals.amounts)["entity_f1"] == pytest.approx(metrics.f1_score(*tags))
    )


def test_a_run_is_picked_by_entity_f1_and_predicts_legal_tags_beside_their_tokens(tmp_path):
    phrases = [["Ann B-PER", "Lee I-PER"], ["Lee B-PER"], ["New B-LOC", "York I-LOC"], ["saw O"]]
    picks = np.random.default_rng(0).integers(0, 4, (80, 4))
    rows = [[line for pick in row for line in phrases[pick]] for row in picks]
    path, model = tmp_path / "rows.conll", tmp_path / "model"
    path.write_text("".join("\n".join(row) + "\n\n" for row in rows))
    settings = {"units": [4], "max_steps": 30, "save_checkpoints_steps": 10, "progress": False}
    result = pipeline.train(path, None, model, **settings)
    assert "entity_f1" in result.summary()
    assert '"entity_f1"' in (model / "best" / "scores.json").read_text().partition('"kept"')[0]

    found = list(pipeline.predict(model, path))
    assert [row["tokens"] for row in found] == [[line.split()[0] for line in row] for row in rows]
    predicted = [row["prediction"] for row in found]
    assert all(is_legal(tags, "bio") for tags in predicted)
    expected = metrics.f1_score([[line.split()[1] for line in row] for row in rows], predicted)
    assert 0 < expected < 1
    assert pipeline.evaluate(model, path)["entity_f1"] == pytest.approx(expected)
