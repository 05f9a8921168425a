import numpy as np
import pytest
import tensorflow as tf

import estkit
from estkit import extenders
from tests.optimizers import support
from tests.optimizers.support import v1


@pytest.fixture(scope="module")
def estimator(tmp_path_factory):
    """Trained elsewhere and warm-started here, so a wrapper that lost the warm start would show."""
    source = tmp_path_factory.mktemp("source")
    with support.trainer(source) as run:
        run.train(10)
        run.save()
    directory = str(tmp_path_factory.mktemp("model"))
    return tf.estimator.Estimator(
        support.model_fn, directory, support.run_config(), warm_start_from=str(source)
    )


def test_add_metrics(estimator):
    def metric_fn(features, predictions):
        return {
            "mean_id": v1.metrics.mean(features["id"]),
            "mean_prediction": v1.metrics.mean(predictions["predictions"]),
        }

    metrics = extenders.add_metrics(estimator, metric_fn).evaluate(support.input_fn(batches=1))
    assert metrics["mean_id"] == pytest.approx(support.batch(0)[0]["id"].mean())
    assert metrics["mean_prediction"] == pytest.approx(metrics["prediction/mean"])


def test_forwarded_features_reach_predict(estimator):
    data = support.input_fn(batches=1)
    rows = list(extenders.forward_features(estimator, "id").predict(data))
    assert [row["id"] for row in rows] == support.batch(0)[0]["id"].tolist()
    np.testing.assert_equal(
        [row["predictions"] for row in rows],
        [row["predictions"] for row in estimator.predict(data)],
    )


def test_forwarded_features_reach_serving_default(tmp_path):
    with support.trainer(tmp_path) as run:
        run.save()
    params = {"head": estkit.heads.BinaryClassHead()}
    classifier = tf.estimator.Estimator(support.model_fn, str(tmp_path), params=params)
    receiver_fn = tf.estimator.export.build_parsing_serving_input_receiver_fn(
        {
            "id": tf.io.FixedLenFeature([], tf.int64),
            "x": tf.io.FixedLenFeature([2], tf.float32, [0, 0]),
        }
    )
    export = extenders.forward_features(classifier, ["id"]).export_saved_model(
        str(tmp_path), receiver_fn
    )
    signatures = tf.saved_model.load(export.decode()).signatures
    example = tf.train.Example()
    example.features.feature["id"].int64_list.value.append(5)
    for name in ("serving_default", "predict"):
        outputs = signatures[name](examples=tf.constant([example.SerializeToString()]))
        assert outputs["id"].numpy().tolist() == [5]
        assert "probabilities" in outputs
    assert "classification" in signatures


def forwarded(features, *arguments):
    def model_fn(features, mode):
        return tf.estimator.EstimatorSpec(mode, {"score": tf.ones([2])})

    inner = tf.estimator.Estimator(model_fn, "unused")
    return extenders.forward_features(inner, *arguments).model_fn(features, None, "infer", None)


def test_sparse_and_ragged_features_are_padded(session):
    ragged = tf.ragged.constant([[1, 2], [3]])
    features = {"ragged": ragged, "sparse": ragged.to_sparse()}
    values = session.run(forwarded(features, None, {"ragged": -1, "sparse": 0}).predictions)
    assert values["ragged"].tolist() == [[1, 2], [3, -1]]
    assert values["sparse"].tolist() == [[1, 2], [3, 0]]
    with pytest.raises(ValueError, match="sparse_default_values"):
        forwarded(features)


def test_mistakes_are_explained(session):
    features = {"score": tf.ones([2]), "row_id": tf.range(2)}
    with pytest.raises(ValueError, match="Did you mean 'row_id'"):
        forwarded(features, "rowid")
    with pytest.raises(ValueError, match="a prediction has that name"):
        forwarded(features)
    with pytest.raises(TypeError, match="a string or a list of strings"):
        forwarded(features, [1])
