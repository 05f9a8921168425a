"""Milliseconds to predict one row: `Predictor`, a loaded SavedModel, and `Estimator.predict`.

python -m benchmarks.speed --rows predictor
"""

from __future__ import annotations

import json
import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

import estkit

fc = tf.feature_column


def median_ms(call: Callable[[], Any], repeats: int) -> float:
    def once() -> float:
        start = time.perf_counter()
        call()
        return 1000 * (time.perf_counter() - start)

    call()
    return statistics.median(once() for _ in range(repeats))


def measure(model_fn: Any, columns_key: str, columns: list[Any], row: dict[str, Any]) -> Any:
    def batch() -> dict[str, tf.Tensor]:
        return {key: tf.constant([value]) for key, value in row.items()}

    with tempfile.TemporaryDirectory() as directory:
        estimator = tf.estimator.Estimator(model_fn, directory, params={columns_key: columns})
        estimator.train(lambda: (batch(), tf.constant([1])), steps=1)
        export = estimator.export_saved_model(directory, estkit.export.raw_receiver_fn(columns))
        predictor, loaded = estkit.Predictor(export), tf.saved_model.load(export)
        signature = loaded.signatures["predict"]
        peers = {
            "tf.saved_model.load": median_ms(
                lambda: {key: value.numpy() for key, value in signature(**batch()).items()}, 1000
            ),
            "Estimator.predict": median_ms(lambda: next(estimator.predict(batch)), 5),
        }
    ours = median_ms(lambda: predictor.predict([row]), 1000)
    return {
        "Predictor": {"ms": round(ours, 3)},
        **{name: {"ms": round(ms, 3), "ratio": round(ms / ours, 1)} for name, ms in peers.items()},
    }


def main() -> None:
    numbers = {f"number_{index}": float(index) for index in range(6)}
    words = {f"category_{index}": f"value {index}" for index in range(8)}
    table = [fc.numeric_column(key) for key in numbers] + [
        fc.embedding_column(fc.categorical_column_with_hash_bucket(key, 100), 8) for key in words
    ]
    series = [fc.sequence_numeric_column("series", shape=[12])]
    steps = {"series": np.random.default_rng(0).normal(size=(30, 12)).tolist()}
    results = {
        "dnn": measure(estkit.dnn_model_fn, "feature_columns", table, numbers | words),
        "rnn": measure(estkit.rnn_model_fn, "sequence_feature_columns", series, steps),
    }
    print(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
