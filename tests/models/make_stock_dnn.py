"""Makes `stock_dnn/`: a checkpoint of the stock DNNClassifier, and that model's predictions.

Run it on TensorFlow 2.15, from the repository's root: python -m tests.models.make_stock_dnn
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

DIRECTORY = Path(__file__).with_name("stock_dnn")
CHECKPOINT = DIRECTORY / "model.ckpt-30"
PROBABILITIES = DIRECTORY / "probabilities.json"

FEATURES = {
    "age": np.float32([0.2, 0.9, -1.4, 0.5, 2.0, -0.3]),
    "city": np.array(["oslo", "lima", "", "pune", "oslo", "kyiv"]),
    "tags": np.array([["a", "b"], ["b", ""], ["", ""], ["c", "c"], ["d", "a"], ["e", ""]]),
    "from": np.int64([0, 1, 2, 3, -1, 1]),
    "to": np.int64([3, 3, 0, 1, 2, 2]),
}
LABELS = np.int64([0, 1, 2, 1, 0, 2])


def input_fn():
    return tf.data.Dataset.from_tensors((FEATURES, LABELS))


def arguments():
    fc = tf.feature_column
    age = fc.numeric_column("age")
    city = fc.categorical_column_with_vocabulary_list("city", ["oslo", "lima", "pune"])
    stops = [fc.categorical_column_with_identity(key, 4) for key in ("from", "to")]
    columns = [
        fc.indicator_column(city),
        fc.embedding_column(fc.categorical_column_with_hash_bucket("tags", 7), 3),
        fc.embedding_column(fc.crossed_column(["to", city], 5), 2, combiner="sqrtn"),
        fc.bucketized_column(age, [0.0, 1.0]),
        age,
    ]
    with tf.Graph().as_default():
        columns += fc.shared_embeddings(stops, 2)
    return {"hidden_units": [5, 4], "feature_columns": columns, "n_classes": 3, "batch_norm": True}


def main():
    with tempfile.TemporaryDirectory() as model_dir:
        config = tf.estimator.RunConfig(model_dir, tf_random_seed=1)
        stock = tf.estimator.DNNClassifier(
            **arguments(), optimizer=lambda: tf.keras.optimizers.legacy.SGD(0.1), config=config
        )
        stock.train(lambda: input_fn().repeat(), steps=30)
        rows = [row["probabilities"].tolist() for row in stock.predict(input_fn)]
        DIRECTORY.mkdir(exist_ok=True)
        PROBABILITIES.write_text(json.dumps(rows) + "\n")
        for suffix in (".index", ".data-00000-of-00001"):
            shutil.copy(stock.latest_checkpoint() + suffix, DIRECTORY)


if __name__ == "__main__":
    main()
