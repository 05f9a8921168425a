"""Boosted trees, under any head."""

from __future__ import annotations

import logging

import tensorflow as tf

from estkit import heads, layers
from estkit.base import FeatureColumn, Features, Labels
from estkit.bridge import column_types
from estkit.errors import UsageError
from estkit.layers.inputs import in_order
from estkit.layers.trees import Forest, forest_variables, tree_logits
from estkit.models import boosting, parts
from estkit.models.objective import Objective
from estkit.models.params import Params, TreeParams, listing_keys

v1 = tf.compat.v1


@listing_keys(TreeParams)
def trees_model_fn(
    features: Features,
    labels: Labels,
    mode: str,
    params: Params | None = None,
    config: tf.estimator.RunConfig | None = None,
) -> tf.estimator.EstimatorSpec:
    """A model_fn of boosted trees. `params` is a dict or `TreeParams`, with `feature_columns`.

    A call of `train` first reads its input. Each step then adds a tree for each logit, until there
    are `n_trees`. In a cluster, the chief does this alone.

    >>> def input_fn():
    ...     return tf.data.Dataset.from_tensors(({"x": [-1.0, 1.0]}, [0, 1]))
    >>> params = {"feature_columns": [tf.feature_column.numeric_column("x")], "n_trees": 5}
    >>> estimator = tf.estimator.Estimator(trees_model_fn, params=params).train(input_fn)
    >>> float(estimator.evaluate(input_fn)["accuracy"])
    1.0
    """
    parts.check_features(features)
    params, config = TreeParams.of(params), config or tf.estimator.RunConfig()
    head = parts.head(params)
    columns = map(_for_trees, in_order(params.feature_columns or ()))
    inputs = tf.concat([layers.input_layer(features, [each]) for each in columns], 1)
    forest = forest_variables(head.logits_dimension, params.max_leaves)
    logits = tree_logits(inputs, forest, head.logits_dimension)
    if mode != tf.estimator.ModeKeys.TRAIN:
        return head.create_estimator_spec(
            features=features, mode=mode, logits=logits, labels=labels
        )
    if tf.distribute.has_strategy():
        raise UsageError("Trees grow in one process, on all its cores. Unset train_distribute.")
    if not all(isinstance(each, tf.Tensor) for each in tf.nest.flatten(labels)):
        raise UsageError(f"Trees need labels that are dense tensors, not {labels!r}.")
    dense = {key: each for key, each in features.items() if _is_row_by_row(each)}
    keys = boosting.keys_of(tf.nest.flatten((inputs, labels, dense)))
    hook = _GrowingHook(
        boosting.Rows(keys, inputs, logits, labels, dense), forest, head, params, config
    )
    loss = hook.loss.read_value()
    return tf.estimator.EstimatorSpec(mode, None, loss, tf.no_op(), training_hooks=[hook])


def _for_trees(column: FeatureColumn) -> FeatureColumn:
    if isinstance(column, column_types.Embeddings):
        raise UsageError(
            f"Trees cannot train the embedding {column.name!r}. Give its categorical column."
        )
    if isinstance(column, column_types.Bucketized):  # Its buckets have an order.
        source = column.source_column
        before = source.normalizer_fn or tf.identity
        return source._replace(
            normalizer_fn=lambda values: tf.raw_ops.Bucketize(
                input=tf.cast(before(values), tf.float32), boundaries=list(column.boundaries)
            )
        )
    is_dense = isinstance(column, column_types.Dense)
    return column if is_dense else tf.feature_column.indicator_column(column)


def _is_row_by_row(feature: object) -> bool:
    """Whether batches of it can be joined, for a head that reads it."""
    shape = feature.shape if isinstance(feature, tf.Tensor) else tf.TensorShape(None)
    return bool(shape.rank) and shape[1:].is_fully_defined()


class _GrowingHook(tf.compat.v1.train.SessionRunHook):
    """Reads the input when the session opens, and adds a round before each step."""

    def __init__(
        self,
        batch: boosting.Rows,
        forest: Forest,
        head: heads.Head,
        params: TreeParams,
        config: tf.estimator.RunConfig,
    ) -> None:
        self._batch, self._head, self._params, self._config = batch, head, params, config
        self.loss = v1.Variable(0.0, False, [v1.GraphKeys.LOCAL_VARIABLES], use_resource=True)
        self._variables = [self.loss, v1.train.get_or_create_global_step(), *forest]
        self._values = [v1.placeholder(each.dtype.base_dtype) for each in self._variables]
        self._store = tf.group(*map(v1.assign, self._variables, self._values))

    def after_create_session(self, session: tf.compat.v1.Session, coord: object) -> None:
        params, (_, self._step, *forest) = self._params, session.run(self._variables)
        if not self._is_done():
            most = params.tree_memory_mb, params.max_batches
            rows, counts = boosting.gather(session, self._batch, *most)
            objective = Objective(self._head, rows.labels, rows.features, counts)
            seed = ((self._config.tf_random_seed or 0) + int(self._step)) % 2**31
            self._booster = boosting.Booster(Forest(*forest), rows, objective, params, seed)
        elif self._config.is_chief:
            message = "The model has its %d trees already, and learns no more. Raise n_trees."
            logging.getLogger("estkit").warning(message, self._step)

    def before_run(self, run_context: tf.compat.v1.train.SessionRunContext) -> None:
        if not self._is_done():
            self._step += 1
            values = [self._booster.grow(), self._step, *self._booster.forest()]
            run_context.session.run(self._store, dict(zip(self._values, values, strict=True)))

    def after_run(self, run_context: tf.compat.v1.train.SessionRunContext, _: object) -> None:
        if self._is_done():
            run_context.request_stop()

    def _is_done(self) -> bool:
        return not self._config.is_chief or self._step >= self._params.n_trees
