"""Gathers rows in memory, and has LightGBM grow trees on them."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from estkit.errors import UsageError
from estkit.layers.trees import Forest
from estkit.models.objective import Objective
from estkit.models.params import TreeParams

# LightGBM's scores, and the derivatives with their copies in TensorFlow.
_BYTES_A_LOGIT = 64
# Two equal batches of fewer distinct rows could be chance.
_SURELY_ALL_ROWS = 100
# Below this many values, threads wait for each other longer than they work.
_VALUES_FOR_THREADS = 500_000
# LightGBM's `decision_type`.
_IS_CATEGORY, _DEFAULT_LEFT, _MISSING_IS_NAN = 1, 2, 8

_log = logging.getLogger("estkit")


class Rows(NamedTuple):
    """Tensors of a batch, or arrays of all the batches.

    Attributes:
        keys: Random numbers, equal only for copies of one row.
        inputs: What the trees read.
        start: The logits of the trees that there are already.
        labels, features: What the head takes.
    """

    keys: Any
    inputs: Any
    start: Any
    labels: Any
    features: Any


def keys_of(tensors: Sequence[tf.Tensor]) -> tf.Tensor:
    """A hash of each row of some dense tensors."""
    parts = [tf.fingerprint(each) for each in tensors]
    return tf.bitcast(tf.fingerprint(tf.concat(parts, 1)), tf.int64)


def gather(
    session: tf.compat.v1.Session, batch: Rows, memory_mb: int, max_batches: int | None = None
) -> tuple[Rows, np.ndarray]:
    """Each distinct row with its count. Of more than fit, those with the lowest keys stay."""
    fetch, parts, held, most = session.make_callable(batch), [], 0, 0
    previous = np.empty(0)
    for _ in itertools.islice(itertools.count(), max_batches):
        try:
            rows = fetch()
        except tf.errors.OutOfRangeError:
            break
        distinct = np.unique(rows.keys)
        if len(distinct) > _SURELY_ALL_ROWS and np.array_equal(distinct, previous):
            break  # Every batch is the whole data.
        if count := len(rows.keys):
            size = sum(each.nbytes for each in tf.nest.flatten(rows)) / count
            # Merging holds the rows three times over.
            most = int(memory_mb * 2**20 / (3 * size + _BYTES_A_LOGIT * rows.start.shape[1])) + 1
            parts.append((rows, np.ones(count)))
        previous, held = distinct, held + count
        if held > 1.25 * most:
            parts, held = [_merged(parts, most)], most
    if not parts:
        raise UsageError("The trees have no rows to learn from: the input has no examples.")
    rows, counts = _merged(parts, most)
    if len(counts) == most:
        _log.info("The trees take a sample of %s rows, to keep to tree_memory_mb.", f"{most:,}")
    return rows, counts


def _merged(parts: list[tuple[Rows, np.ndarray]], most: int) -> tuple[Rows, np.ndarray]:
    rows, counts = tf.nest.map_structure(lambda *each: np.concatenate(each), *parts)
    _, first, owners = np.unique(rows.keys, return_index=True, return_inverse=True)
    kept = tf.nest.map_structure(lambda each: each[first[:most]], rows)
    return kept, np.bincount(owners, counts)[:most]


class Booster:
    """Adds trees to a `forest`, a round at a time, to lower an `objective` on some `rows`.

    Args:
        categories: The columns that hold ids. A node asks whether a row has one certain id.
        held_out: Rows that it does not learn from, and keeps `held_out_logits` for.

    Attributes:
        rounds: How many it has added.
    """

    def __init__(
        self,
        forest: Forest,
        rows: Rows,
        objective: Objective,
        params: TreeParams,
        seed: int,
        categories: Sequence[int] = (),
        held_out: Rows | None = None,
    ) -> None:
        import lightgbm  # It takes a second, and predicting does without it.

        self._objective, self._forest = objective, forest
        self.rounds = self._converted = 0
        bias = np.zeros(objective.shape[1])
        if params.center_bias and not forest.leaves.any():
            bias = objective.best_constant()
            self._forest = Forest.constant(bias, len(forest.tests))
        self._start, self._held_out = rows.start + bias, (held_out or rows).start + bias
        settings = _settings(params, rows, seed)
        data = lightgbm.Dataset(
            rows.inputs, np.zeros(len(rows.keys)), categorical_feature=categories, params=settings
        ).construct()
        # LightGBM gives a column no bins if it cannot split it, and fails if that leaves none.
        columns = range(rows.inputs.shape[1])
        self.peer: Any = None
        if any(data.feature_num_bin(column) for column in columns):
            self.peer = lightgbm.Booster(settings, data)
        if self.peer and held_out:
            self.peer.add_valid(
                data.create_valid(held_out.inputs, np.zeros(len(held_out.keys)), params=settings),
                "",
            )

    def grow(self) -> float:
        """Tries a round, which may find no split. Returns the loss from before it."""
        loss = np.nan

        def derivatives(sums: np.ndarray, _: object) -> tuple[np.ndarray, np.ndarray]:
            nonlocal loss
            loss, gradients, curvatures = self._objective.derivatives(_added(self._start, sums))
            if not np.isfinite(loss):
                raise UsageError(
                    f"The trees' loss became {loss} in round {self.rounds + 1}. "
                    "Lower their learning rate, or look for infinite values in the labels."
                )
            return gradients.reshape(sums.shape), curvatures.reshape(sums.shape)

        if self.peer is None:
            return self._objective.loss(self._start)
        self.peer.update(fobj=derivatives)
        self.rounds = self.peer.current_iteration()
        return loss

    def held_out_logits(self) -> np.ndarray:
        found = [self._held_out]

        def keep(sums: np.ndarray, _: object) -> list[object]:
            found.append(_added(self._held_out, sums))
            return []

        if self.peer:
            self.peer.eval_valid(keep)
        return found[-1]

    def forest(self, rounds: int | None = None) -> Forest:
        """With all the rounds so far, or with the first `rounds`. These must never fall."""
        rounds = self.rounds if rounds is None else rounds
        if rounds > self._converted:
            text = self.peer.model_to_string(rounds - self._converted, self._converted)
            self._forest, self._converted = with_trees_of(text, self._forest), rounds
        return self._forest


def _added(start: np.ndarray, sums: np.ndarray) -> np.ndarray:
    return start + sums.reshape(start.shape)


def _settings(params: TreeParams, rows: Rows, seed: int) -> dict[str, object]:
    count, logits = rows.start.shape
    return {
        "objective": "none",
        "metric": "none",
        "num_class": logits,
        "learning_rate": params.tree_learning_rate,
        "num_leaves": params.max_leaves,
        "max_depth": params.max_depth or -1,
        "min_data_in_leaf": min(params.min_leaf_rows, max(count // 10, 1)),
        "feature_fraction": params.column_fraction,
        "bagging_fraction": params.row_fraction if count > 10 else 1.0,
        "bagging_freq": 1,
        "lambda_l1": params.l1_regularization * count,
        "lambda_l2": params.l2_regularization * count,
        # LightGBM's gain is twice the fall in the loss, as that of TensorFlow's trees was.
        "min_gain_to_split": params.tree_complexity * count,
        "min_sum_hessian_in_leaf": max(params.min_node_weight * count, 1e-3),
        "max_bin": params.max_bins,
        "min_data_in_bin": 1,
        "max_cat_to_onehot": np.iinfo(np.int32).max,
        "feature_pre_filter": False,
        "seed": seed,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": 0 if rows.inputs.size >= _VALUES_FOR_THREADS else 1,
        "verbosity": -1,
    }


def with_trees_of(model_text: str, forest: Forest) -> Forest:
    """`forest`, and then the trees of a LightGBM model. A split by category must be of one id."""
    blocks = model_text.partition("end of trees")[0].split("\nTree=")[1:]
    width, tests = len(forest.tests), [(0, 0.0, 0.0, True)]
    indices, masks = np.zeros([2, width, len(blocks)], np.uint64)
    leaves = np.zeros([len(blocks), width], np.float32)
    for number, block in enumerate(blocks):
        lines = (line.partition("=") for line in block.splitlines())
        tree = {key: values.split() for key, _, values in lines}
        nodes, values = _in_order(tree)
        leaves[number, : len(values)] = values
        for place, (node, first_leaf) in enumerate(nodes):
            indices[place, number], masks[place, number] = (
                len(tests),
                (2 << place) - (1 << first_leaf),
            )
            tests.append(_test(tree, node))
    columns, lows, highs, missing_passes = map(np.array, zip(*tests, strict=True))
    # Rounding down leaves every float32 on its side of the threshold.
    rounded = np.minimum(highs, np.finfo(np.float32).max).astype(np.float32)
    highs = np.where(rounded > highs, np.nextafter(rounded, np.float32(-np.inf)), rounded)
    return forest.joined(
        Forest(
            columns.astype(np.int32),
            lows.astype(np.float32),
            highs,
            missing_passes,
            indices.astype(np.int32),
            masks.astype(forest.masks.dtype),
            leaves,
        )
    )


def _in_order(tree: dict[str, list[str]]) -> tuple[list[tuple[int, int]], list[float]]:
    """From left to right: each node with the first leaf below it, and the leaves' values."""
    nodes, values = list[tuple[int, int]](), list[float]()

    def visit(node: int) -> None:
        if node < 0:
            values.append(float(tree["leaf_value"][~node]))
            return
        first_leaf = len(values)
        visit(int(tree["left_child"][node]))
        nodes.append((node, first_leaf))
        visit(int(tree["right_child"][node]))

    visit(0 if tree["left_child"] else ~0)
    return nodes, values


def _test(tree: dict[str, list[str]], node: int) -> tuple[int, float, float, bool]:
    column, kind = int(tree["split_feature"][node]), int(tree["decision_type"][node])
    threshold = float(tree["threshold"][node])
    if kind & _IS_CATEGORY:  # The threshold names a set of bits, in words of 32.
        start, end = map(int, tree["cat_boundaries"][int(threshold) : int(threshold) + 2])
        only = 32 * (end - start - 1) + int(tree["cat_threshold"][end - 1]).bit_length() - 1
        return column, only, only, False
    # In a column that had no missing value, one counts as 0.
    missing_passes = bool(kind & _DEFAULT_LEFT) if kind & _MISSING_IS_NAN else threshold >= 0
    return column, -np.inf, threshold, missing_passes
