import shutil

import numpy as np
import pytest
import tensorflow as tf
from safetensors.numpy import load_file

import estkit
from tests.pretrained import tiny

TEXTS, LABELS = ["red fox", "runs far!", "fox", "far far"], [1, 0, 1, 0]
QUERY = "encoder.layer.0.attention.self.query.weight"


def input_fn():
    return {"text": tf.constant(TEXTS)}, tf.constant(LABELS)


def estimator(folder, encoder, **params):
    params["pretrained"] = str(encoder)
    return tf.estimator.Estimator(estkit.transformer_model_fn, str(folder), params=params)


def moved(trained, encoder, name):
    now = trained.get_variable_value(f"transformer/bert/{name.replace('.', '/')}")
    return abs(now - load_file(encoder / "model.safetensors")[name]).max()


def test_it_resumes_and_exports_without_its_source_and_the_export_takes_raw_text(tmp_path):
    encoder = tiny.write(tmp_path / "tiny")
    estimator(tmp_path / "model", encoder, learning_rate=0.003).train(input_fn, steps=20)
    shutil.rmtree(encoder)
    trained = estimator(tmp_path / "model", encoder, learning_rate=0.003).train(input_fn, steps=20)
    texts = {"text": tf.TensorSpec([None], tf.string)}

    def receiver():
        inputs = {key: tf.compat.v1.placeholder(s.dtype, s.shape) for key, s in texts.items()}
        return tf.estimator.export.ServingInputReceiver(inputs, inputs)

    export = trained.export_saved_model(str(tmp_path / "export"), receiver)
    with pytest.raises(estkit.UsageError, match="was trained from"):
        estimator(tmp_path / "model", tmp_path / "other").train(input_fn, steps=1)
    shutil.rmtree(tmp_path / "model")
    loaded = tf.saved_model.load(export)
    found = loaded.signatures["predict"](text=tf.constant([text.upper() for text in TEXTS]))
    assert found["class_ids"].numpy().ravel().tolist() == LABELS


def test_adams_first_step_shows_each_parts_rate(tiny_encoder, tmp_path):
    trained = estimator(tmp_path, tiny_encoder, average_decay=None).train(input_fn, steps=1)
    assert moved(trained, tiny_encoder, QUERY) == pytest.approx(1e-4, rel=0.01)
    assert moved(trained, tiny_encoder, "embeddings.word_embeddings.weight") == 0
    bias = trained.get_variable_value("transformer/logits/bias")
    np.testing.assert_allclose(abs(bias), 20e-4, rtol=0.01)


def test_a_frozen_encoder_keeps_its_weights(tiny_encoder, tmp_path):
    trained = estimator(tmp_path, tiny_encoder, trainable_layers=0).train(input_fn, steps=2)
    assert moved(trained, tiny_encoder, QUERY) == 0


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"max_length": 25}, "this encoder's limit is 24"),
        ({"trainable_layers": 2}, "this encoder has 1 layers"),
        ({"text_key": "txt"}, "txt"),
        ({"return_sequences": True}, r"shaped \[batch, words\]"),
    ],
)
def test_mistakes(params, message, tiny_encoder, tmp_path):
    with pytest.raises(estkit.UsageError, match=message):
        estimator(tmp_path, tiny_encoder, **params).train(input_fn, steps=1)
