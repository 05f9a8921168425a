import numpy as np
import pytest
import tensorflow as tf

import estkit
from estkit import heads
from estkit.errors import UsageError
from tests.heads import running
from tests.layers.test_crf import probabilities

v1 = tf.compat.v1

NAMES = ["O", "B", "I"]
RANDOM = np.random.default_rng(3)
TRANSITIONS = RANDOM.normal(size=(3, 3)).astype("f") * 2
MASK = np.array([[1, 1, 1, 1], [0, 1, 0, 1], [0, 0, 0, 0], [1, 0, 0, 0]], bool)
LOGITS = np.where(MASK[..., None], RANDOM.normal(size=(4, 4, 3)), np.nan).astype("f")
TAGS = np.where(MASK, RANDOM.integers(3, size=(4, 4)), -1)
WEIGHTS = np.float32([1, 2, 3, 0.5])
PATHS = [probabilities(row[real], TRANSITIONS) for row, real in zip(LOGITS, MASK, strict=True)]
BEST = [max(paths, key=paths.get) for paths in PATHS]
SEEN = [tuple(row[real]) for row, real in zip(TAGS, MASK, strict=True)]


def spec_for(mode, labels=None):
    v1.get_variable("crf/transitions", initializer=TRANSITIONS)
    features = {"sequence_length_mask": running.dynamic(MASK, 2), "weight": WEIGHTS}
    head = heads.CrfHead(3, "weight", NAMES)
    return head.create_estimator_spec(features, mode, running.dynamic(LOGITS, 2), labels)


@pytest.mark.parametrize(
    "labels",
    [
        lambda: TAGS,
        lambda: np.array([*NAMES, ""])[TAGS],
        lambda: tf.ragged.constant([[*map(int, row)] for row in SEEN]),
    ],
    ids=["ids", "names", "ragged"],
)
def test_loss_and_metrics_equal_brute_force(labels):
    with tf.Graph().as_default():
        spec = spec_for("eval", labels())
        with running.session() as session:
            loss, _ = session.run([spec.loss, [op for _, op in spec.eval_metric_ops.values()]])
            metrics = session.run({key: value for key, (value, _) in spec.eval_metric_ops.items()})

    losses = [-np.log(paths[seen]) for paths, seen in zip(PATHS, SEEN, strict=True)]
    hits = [np.equal(best, seen) for best, seen in zip(BEST, SEEN, strict=True)]
    assert loss == pytest.approx(WEIGHTS @ losses / 4, rel=1e-5)
    assert metrics["average_loss"] == pytest.approx(np.average(losses, weights=WEIGHTS), rel=1e-5)
    whole = np.average([row.all() for row in hits], weights=WEIGHTS)
    assert metrics["sequence_accuracy"] == pytest.approx(whole)
    accuracy = WEIGHTS @ [row.sum() for row in hits] / (WEIGHTS @ MASK.sum(1))
    assert metrics["accuracy"] == metrics["micro_f1"] == pytest.approx(accuracy)


def test_predicts_the_best_path_and_the_marginals_in_their_own_places():
    predictions = running.run(lambda: spec_for("infer").predictions)
    for row, real in enumerate(MASK):
        assert tuple(predictions["class_ids"][row, real, 0]) == BEST[row]
        assert [*predictions["classes"][row, real, 0]] == [NAMES[i].encode() for i in BEST[row]]
        marginals = np.zeros([4, 3])
        for path, probability in PATHS[row].items():
            marginals[np.flatnonzero(real), np.int32(path)] += probability
        np.testing.assert_allclose(predictions["probabilities"][row], marginals, atol=1e-5)


def test_a_batch_with_no_steps_has_no_loss():
    features = {"sequence_length_mask": np.zeros([2, 0], bool)}
    assert heads.CrfHead(2).loss(np.zeros([2, 0], int), np.zeros([2, 0, 2]), features) == 0


def test_under_the_rnn_it_learns_exports_and_serves(tmp_path):
    """The tags alternate from the first word on, and the later words say nothing."""
    words = np.array([["a", "x", "x", "x"], ["b", "x", "x", ""]])
    tags = np.array([[0, 1, 0, 1], [1, 0, 1, -1]])
    column = tf.feature_column.sequence_categorical_column_with_vocabulary_list("word", [*"abx"])
    params = {
        "head": heads.CrfHead(2),
        "sequence_feature_columns": [tf.feature_column.indicator_column(column)],
        "units": [2],
        "return_sequences": True,
        "optimizer": "Adam",
        "learning_rate": 0.1,
    }
    config = tf.estimator.RunConfig(str(tmp_path), tf_random_seed=1)
    estimator = tf.estimator.Estimator(estkit.rnn_model_fn, config=config, params=params)
    estimator.train(lambda: ({"word": tf.constant(words)}, tf.constant(tags)), steps=60)

    transitions = estimator.get_variable_value("crf/transitions")
    assert min(transitions[0, 1], transitions[1, 0]) > max(transitions.diagonal())

    def receiver_fn():
        inputs = {"word": v1.placeholder(tf.string, [None, None])}
        return tf.estimator.export.ServingInputReceiver(inputs, inputs)

    loaded = tf.saved_model.load(estimator.export_saved_model(str(tmp_path), receiver_fn))
    served = loaded.signatures["serving_default"](word=tf.constant(words))
    assert served["class_ids"].numpy()[..., 0].tolist() == np.maximum(tags, 0).tolist()


def test_mistakes_are_explained():
    head, features = heads.CrfHead(3), {"sequence_length_mask": MASK}
    with pytest.raises(UsageError, match="from 2 up"):
        heads.CrfHead(1)
    with pytest.raises(UsageError, match="needs the feature 'sequence_length_mask'"):
        head.loss(TAGS, LOGITS, {"mask": MASK})
    with pytest.raises(UsageError, match="an output for every step"):
        head.loss(TAGS, LOGITS[:, 0], features)
    with pytest.raises(tf.errors.InvalidArgumentError, match="class ids from 0 to 2"):
        head.loss(TAGS + 3, LOGITS, features)
