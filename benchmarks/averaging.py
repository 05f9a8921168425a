"""What clipping and averaging add to a training step and to a save, as ratios within one run.

python benchmarks/averaging.py
"""

from __future__ import annotations

import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

import tensorflow as tf

import estkit
from estkit.models.spec import estimator_spec

v1 = tf.compat.v1

ROUNDS = 15
STEPS_PER_ROUND = 60
OFF = {"average_decay": None}
# Rows of the embedding table (0 for a plain DNN) and params (None for a bare Adagrad).
CASES: dict[str, tuple[int, dict[str, Any] | None]] = {
    "DNN, bare Adagrad": (0, None),
    "DNN, defaults": (0, {}),
    "1,000,000 rows, not averaged": (1_000_000, OFF),
    "1,000,000 rows": (1_000_000, {}),
    "10,000 rows": (10_000, {}),
    "1,000,000 rows, AdamW, not averaged": (1_000_000, {"optimizer": "AdamW", **OFF}),
    "1,000,000 rows, AdamW": (1_000_000, {"optimizer": "AdamW"}),
    "10,000 rows, AdamW": (10_000, {"optimizer": "AdamW"}),
}
STEP_RATIOS = [(1, 0), (3, 2), (3, 4), (6, 5), (6, 7)]
SAVE_RATIOS = [(3, 2)]


def network(rows: int) -> tf.Tensor:
    """128 examples through 60-128-64-1, or 1,024 random ids through a table and 32-64-1."""
    if rows:
        ids = tf.random.uniform([1024], 0, rows, tf.int64)
        net, sizes = tf.gather(v1.get_variable("embedding_weights", [rows, 32]), ids), [64, 1]
    else:
        net, sizes = tf.random.normal([128, 60]), [128, 64, 1]
    for index, size in enumerate(sizes):
        kernel = v1.get_variable(f"layer_{index}/kernel", [net.shape[1], size])
        net = tf.nn.relu(net) if index else net
        net = tf.nn.bias_add(net @ kernel, v1.get_variable(f"layer_{index}/bias", [size]))
    return net


class Job:
    def __init__(self, rows: int, params: dict[str, Any] | None) -> None:
        with tf.Graph().as_default():
            v1.train.create_global_step()
            head, logits = estkit.heads.RegressionHead(), network(rows)
            labels = tf.random.normal(logits.shape)
            inputs = {"features": {}, "labels": labels, "mode": "train", "logits": logits}
            if params is None:
                spec = head.create_estimator_spec(**inputs, optimizer="Adagrad")
            else:
                spec = estimator_spec(head, **inputs, params=params, config=None)
            self._session = v1.train.ChiefSessionCreator(spec.scaffold).create_session()
        self._saver = spec.scaffold.saver
        self.step = self._session.make_callable(spec.train_op)

    def save(self) -> None:
        self.step()
        with tempfile.TemporaryDirectory() as directory:
            self._saver.save(self._session, f"{directory}/model", write_meta_graph=False)


def milliseconds(
    actions: dict[int, Callable[[], Any]], rounds: int, calls: int
) -> dict[int, float]:
    """The median time of each action, over rounds in which they take turns."""
    times: dict[int, list[float]] = {index: [] for index in actions}
    for _ in range(rounds):
        for index, action in actions.items():
            start = time.perf_counter()
            for _ in range(calls):
                action()
            times[index].append((time.perf_counter() - start) / calls * 1000)
    return {index: statistics.median(values) for index, values in times.items()}


def main() -> None:
    names, jobs = list(CASES), [Job(*case) for case in CASES.values()]
    steps = milliseconds({i: job.step for i, job in enumerate(jobs)}, ROUNDS, STEPS_PER_ROUND)
    saves = milliseconds({i: jobs[i].save for pair in SAVE_RATIOS for i in pair}, 3, 1)
    for what, times, ratios in (("step", steps, STEP_RATIOS), ("save", saves, SAVE_RATIOS)):
        for a, b in ratios:
            print(
                f"{what}: {names[a]} ({times[a]:.2f} ms) / {names[b]} ({times[b]:.2f} ms) "
                f"= {times[a] / times[b]:.2f}"
            )


if __name__ == "__main__":
    main()
