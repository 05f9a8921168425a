"""Sorts sentences into topics with an LSTM, exports it, and predicts from lists of words."""

import random
import tempfile

import tensorflow as tf

import estkit

TOPICS = {
    "food": ["bread", "soup", "cheese"],
    "sport": ["goal", "race", "team"],
    "weather": ["rain", "frost", "wind"],
}
FILLER = ["the", "a", "some", "today", "was", "good", "bad", "more"]


def input_fn(count, seed):
    rng = random.Random(seed)
    topics = rng.choices(list(TOPICS), k=count)
    sentences = [rng.choices(FILLER, k=rng.randint(1, 6)) for _ in topics]
    for words, topic in zip(sentences, topics, strict=True):
        words.insert(rng.randint(0, len(words)), rng.choice(TOPICS[topic]))
    features = {"words": tf.ragged.constant(sentences)}
    return tf.data.Dataset.from_tensor_slices((features, topics)).ragged_batch(32)


def main(model_dir):
    words = tf.feature_column.sequence_categorical_column_with_hash_bucket("words", 1000)
    columns = [tf.feature_column.embedding_column(words, 8)]
    estimator = tf.estimator.Estimator(
        estkit.rnn_model_fn,
        model_dir,
        tf.estimator.RunConfig(tf_random_seed=1),
        params={
            "head": estkit.heads.MultiClassHead(3, label_vocabulary=list(TOPICS)),
            "sequence_feature_columns": columns,
            "units": [16],
            "pooling": "max",
            "optimizer": "Adam",
            "learning_rate": 0.02,
        },
    )
    export = estkit.export.ExportHook(estimator, estkit.export.raw_receiver_fn(columns))
    estimator.train(lambda: input_fn(2000, seed=1), hooks=[export])

    rows = [{"words": ["more", "rain", "today"]}, {"words": ["good", "soup"]}]
    return [row["classes"][0] for row in estkit.Predictor(model_dir).predict(rows)]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        print(main(directory))
