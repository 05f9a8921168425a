"""Tags each word with a bidirectional GRU. "light" is an adjective or a noun, by what follows."""

import random
import tempfile

import tensorflow as tf

import estkit

TAGS = ["DET", "ADJ", "NOUN", "VERB"]
WORDS = {
    "DET": ["the", "a"],
    "ADJ": ["light", "old"],
    "NOUN": ["light", "box", "bird"],
    "VERB": ["falls", "moves"],
}


def input_fn(count, seed):
    rng = random.Random(seed)
    tags = [["DET", *["ADJ"] * rng.randint(0, 2), "NOUN", "VERB"] for _ in range(count)]
    words = [[rng.choice(WORDS[tag]) for tag in sentence] for sentence in tags]
    examples = {"words": tf.ragged.constant(words)}, tf.ragged.constant(tags)
    return tf.data.Dataset.from_tensor_slices(examples).ragged_batch(32)


def main(model_dir):
    vocabulary = sorted({word for words in WORDS.values() for word in words})
    words = tf.feature_column.sequence_categorical_column_with_vocabulary_list("words", vocabulary)
    columns = [tf.feature_column.embedding_column(words, 8)]
    estimator = estkit.RNNClassifier(
        columns,
        units=[16],
        cell_type="gru",
        bidirectional=True,
        return_sequences=True,
        n_classes=len(TAGS),
        label_vocabulary=TAGS,
        optimizer="Adam",
        learning_rate=0.03,
        model_dir=model_dir,
        config=tf.estimator.RunConfig(tf_random_seed=1),
    )
    estimator.train(lambda: input_fn(2000, seed=1))
    export = estimator.export_saved_model(model_dir, estkit.export.raw_receiver_fn(columns))

    rows = [{"words": text.split()} for text in ("the light falls", "a light box moves")]
    return [[tag for (tag,) in row["classes"]] for row in estkit.Predictor(export).predict(rows)]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        print(main(directory))
