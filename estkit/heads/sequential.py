"""The head for a prediction at every step of a sequence."""

from __future__ import annotations

from collections.abc import Iterable

import tensorflow as tf

from estkit.base import Feature, Features, Labels, Logits, Predictions
from estkit.errors import UsageError, suggestion
from estkit.heads import signatures, tensors
from estkit.heads.base import Head, Score
from estkit.heads.single import SingleHead
from estkit.runtime import padding
from estkit.runtime.checks import checked


class SequentialHeadWrapper(Head):
    """Applies `static_head` to logits of shape [batch, time, n], each real step as an example.

    Args:
        static_head: Any head with one task. Its weights may be per step or per sequence.
        sequence_length_mask: The feature, shaped [batch, time], that is true at the real steps.
            The logits, labels and weights of the other steps are never looked at.
        feature_columns: The names of per-step features that the head's `loss_fn` reads.
    """

    def __init__(
        self,
        static_head: Head,
        sequence_length_mask: str = "sequence_length_mask",
        feature_columns: str | Iterable[str] | None = None,
    ) -> None:
        if not isinstance(static_head, SingleHead):
            raise UsageError(
                "static_head must be a head from estkit.heads with one task, not "
                f"{type(static_head).__name__}. For several tasks, wrap each head and put the "
                "wrappers in a MultiHead."
            )
        if not isinstance(sequence_length_mask, str):
            raise TypeError(
                f"sequence_length_mask must be a feature's name, not {sequence_length_mask!r}."
            )
        keys = [feature_columns] if isinstance(feature_columns, str) else [*(feature_columns or ())]
        if not all(isinstance(key, str) for key in keys):
            raise TypeError(f"feature_columns must hold names of features. Given: {keys!r}.")
        self._static_head = static_head
        self._mask_key = sequence_length_mask
        self._feature_keys = tuple(keys)

    @property
    def static_head(self) -> Head:
        """The head that is applied at each step."""
        return self._static_head

    @property
    def input_sequence_mask_key(self) -> str:
        """The feature that marks the real steps."""
        return self._mask_key

    @property
    def name(self) -> str | None:
        """The wrapped head's name, if it has one, and `_sequential`."""
        return f"{self._static_head.name}_sequential" if self._static_head.name else None

    @property
    def logits_dimension(self) -> int:
        """The size of one step's logits."""
        return self._static_head.logits_dimension

    @property
    def loss_reduction(self) -> str:
        """The wrapped head's, over the real steps."""
        return self._static_head.loss_reduction

    @property
    def feature_keys(self) -> tuple[str, ...]:
        """The mask, the per-step features and the wrapped head's own."""
        keys = (self._mask_key, *self._feature_keys, *self._static_head.feature_keys)
        return tuple(dict.fromkeys(keys))

    def _metric_key(self, key: str) -> str:
        return self._static_head._metric_key(key)

    def _predictions(self, logits: Logits) -> Predictions:
        return self._static_head.predictions(logits)

    def _serve(self, logits: Logits, features: Features) -> tuple[Predictions, signatures.Outputs]:
        predictions, outputs = self._static_head._serve(logits, features)
        mask = _feature(features, self._mask_key)
        predictions[self._mask_key] = outputs[signatures.PREDICT].outputs[self._mask_key] = mask
        return predictions, outputs

    def _score(self, labels: Labels, logits: Logits, features: Features) -> Score:
        steps = RealSteps(_feature(features, self._mask_key))
        per_step = {}
        if (column := self._static_head._weight_column) is not None:
            per_step[column.key] = steps.of_weights(column.feature(features), column.key)
        for key in self._feature_keys:
            if key not in per_step:
                per_step[key] = steps.of(_feature(features, key), f"Feature {key!r}")
        if labels is not None and not isinstance(labels, dict):
            labels = steps.of(tensors.as_tensor(labels), "labels")
        logits = tensors.checked_logits(logits, self.logits_dimension)
        if logits.shape.rank < 3:
            raise UsageError(
                f"logits must have shape [batch, time, {self.logits_dimension}], not "
                f"{logits.shape}. Have the network return an output for every step."
            )
        return self._static_head._score(labels, steps.of(logits, "logits"), per_step)


class RealSteps:
    """Picks the unmasked steps out of [batch, time, ...] tensors, as [steps, ...]."""

    def __init__(self, mask: tf.Tensor) -> None:
        if mask.shape.rank != 2:
            raise UsageError(f"The sequence mask must have shape [batch, time], not {mask.shape}.")
        self._mask = tf.cast(mask, tf.bool)
        self._places = tf.where(self._mask)
        self._batch_size = tf.shape(mask, tf.int64)[0]
        self._longest = tf.reduce_max(self._places[:, 1]) + 1

    def of_weights(self, weights: Feature, key: str) -> Feature:
        """As `of`, for weights that may also be one number, or one for each sequence."""
        what, shape = f"weight_column {key!r}", weights.shape
        if shape.rank == 0:
            return weights
        if isinstance(weights, tf.Tensor) and shape[1:] in ([], [1]):
            weights = tf.tile(tf.reshape(weights, [-1, 1]), [1, tf.shape(self._mask)[1]])
        return self.of(weights, what)

    def of(self, tensor: Feature, what: str) -> Feature:
        """The values at the real steps. `what` names the tensor in an error."""
        rank = tensor.shape.rank
        if rank is None or rank < 2:
            raise UsageError(
                f"{what} must have shape [batch, time, ...], not {tensor.shape}. "
                "For one label per sequence, use the head without SequentialHeadWrapper."
            )
        if isinstance(tensor, tf.SparseTensor):
            ordered = tf.sparse.reorder(tensor)
            tensor = (
                tf.RaggedTensor.from_sparse(ordered) if rank == 2 else padding.to_padded(ordered)
            )
        is_ragged = isinstance(tensor, tf.RaggedTensor)
        flat = self._of_ragged(tensor, what) if is_ragged else self._of_dense(tensor, what)
        return tf.expand_dims(flat, -1) if rank == 2 else flat

    def _of_dense(self, tensor: tf.Tensor, what: str) -> tf.Tensor:
        shape = tf.shape(tensor, tf.int64)
        covers = tf.equal(shape[0], self._batch_size) & (shape[1] >= self._longest)
        message = f"{what} must have a value at every step of the sequences. Its shape is"
        places = checked(
            self._places, covers, message, shape, "and that of the mask is", tf.shape(self._mask)
        )
        return tf.gather_nd(tensor, places)

    def _of_ragged(self, tensor: tf.RaggedTensor, what: str) -> Feature:
        found = tf.cast(padding.row_lengths(tensor), tf.int64)
        wanted = tf.math.count_nonzero(self._mask, 1)
        message = (
            f"{what} must have one value for each step of its sequence. "
            "Each pair is a number of values and a number of steps."
        )
        pairs = tf.stack([found, wanted], 1)
        values = tensors.fail_if(tensor.flat_values, tf.not_equal(found, wanted), pairs, message)
        return tensor.with_flat_values(values).values


def _feature(features: Features, key: str) -> Feature:
    if key not in features:
        raise UsageError(
            f"SequentialHeadWrapper needs the feature {key!r}. "
            f"{suggestion(key, map(str, features))}"
        )
    return tensors.as_tensor(features[key])
