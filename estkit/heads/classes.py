"""The classes of a classifier: their names, their weights, and labels as ids."""

from __future__ import annotations

import collections
import math
import numbers
from collections.abc import Iterable, Mapping, Sequence

import tensorflow as tf

from estkit.base import Feature, Predictions
from estkit.errors import UsageError, listing, suggestion
from estkit.heads import tensors
from estkit.runtime import padding

ClassWeights = (
    Sequence[float] | Mapping[int, float] | Mapping[str, float] | Mapping[int | str, float]
)


class Classes:
    """`count` classes, numbered from 0 and named by `vocabulary` if there is one."""

    def __init__(self, count: int, vocabulary: Sequence[str] | None) -> None:
        self.count = int(count)
        self._names = None if vocabulary is None else _checked_vocabulary(vocabulary, self.count)
        self._ids = {name: index for index, name in enumerate(self._names or ())}

    def id_of(self, name_or_id: object, argument: str) -> int:
        """The id of a class that the head's `argument` names."""
        if isinstance(name_or_id, str | bytes):
            name = tf.compat.as_text(name_or_id)
            if name in self._ids:
                return self._ids[name]
            fix = suggestion(name, self._ids) if self._ids else "Names need a label_vocabulary."
        elif isinstance(name_or_id, numbers.Integral) and 0 <= int(name_or_id) < self.count:
            return int(name_or_id)
        else:
            fix = f"Class ids run from 0 to {self.count - 1}."
        raise UsageError(f"{argument} holds {name_or_id!r}, which is not a class. {fix}")

    def reported(self, classes: Iterable[int | str] | None) -> dict[str, int]:
        """The ids of the classes that get metrics of their own, by their name in metric keys."""
        chosen = () if classes is None else classes
        ids = (self.id_of(each, "classes_for_class_based_metrics") for each in chosen)
        return {self._names[index] if self._names else f"class{index}": index for index in ids}

    def weights(self, given: ClassWeights | None) -> tuple[float, ...] | None:
        """One weight for each class. Those that a mapping leaves out weigh 1."""
        if given is None:
            return None
        if isinstance(given, Mapping):
            by_id = {self.id_of(key, "class_weights"): weight for key, weight in given.items()}
            given = [by_id.get(index, 1.0) for index in range(self.count)]
        if len(given) != self.count or not all(0 <= weight < math.inf for weight in given):
            raise UsageError(
                f"class_weights must be {self.count} finite numbers, none below 0, or a dict "
                f"from class to weight. Given: {listing(given)}."
            )
        return tuple(map(float, given))

    def names(self) -> tf.Tensor:
        """Each class's name, or else its id as text."""
        return tf.constant(self._names) if self._names else tf.as_string(tf.range(self.count))

    def ids(self, labels: tf.Tensor) -> tf.Tensor:
        """Checked int64 ids for labels that are names, ids, or ids stored as floats."""
        if labels.dtype == tf.string:
            return self._looked_up(labels)
        ids = tf.cast(labels, tf.int64)
        message = (
            f"Labels must be class ids from 0 to {self.count - 1}. Number the classes from 0, "
            "use a head with more classes, or feed strings and give the head a label_vocabulary."
        )
        if labels.dtype.is_floating:
            is_fraction = tf.not_equal(tf.floor(labels), labels)
            ids = tensors.fail_if(ids, is_fraction, labels, message)
        return tensors.within(ids, 0, self.count - 1, message)

    def one_per_row(self, labels: Feature, logits: tf.Tensor) -> tf.Tensor:
        """Labels shaped [batch, ..., 1]. One-hot rows become ids."""
        labels = padding.to_padded(labels)
        fix = (
            "Feed one label for each row of logits. One-hot labels need a static last axis of "
            f"{self.count}; for several labels in a row use MultiLabelHead."
        )
        is_one_hot = labels.shape.rank == logits.shape.rank and labels.shape[-1] == self.count
        if is_one_hot and labels.dtype != tf.string:
            rows = tf.cast(labels, tf.float32)
            ids = tf.argmax(rows, -1)
            is_bad = tf.reduce_any(tf.not_equal(rows, tf.one_hot(ids, self.count)), -1)
            message = (
                "One-hot labels must hold a single 1 among zeros. Feed class ids, or use "
                "MultiLabelHead for several labels in a row."
            )
            labels = tensors.fail_if(ids, is_bad, rows, message)
        return tensors.aligned(labels, logits, 1, "labels", fix)

    def _looked_up(self, labels: tf.Tensor) -> tf.Tensor:
        if self._names is None:
            raise UsageError(
                "The labels are strings, but the head has no label_vocabulary. "
                "Pass label_vocabulary=[...] with every label, or feed class ids."
            )
        pairs = tf.lookup.KeyValueTensorInitializer(
            self.names(), tf.range(self.count, dtype=tf.int64)
        )
        ids = tf.lookup.StaticHashTable(pairs, default_value=-1).lookup(labels)
        message = (
            f"Labels must be in label_vocabulary ({listing(self._names)}). "
            "Correct the label, or add it to the vocabulary."
        )
        return tensors.fail_if(ids, ids < 0, labels, message)


def for_each_row(values: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """A vector, repeated to [batch, size]."""
    return tf.tile(values[tf.newaxis], [tf.shape(logits)[0], 1])


def class_predictions(
    classes: Classes, class_logits: tf.Tensor, ids: tf.Tensor | None = None
) -> Predictions:
    """The predictions of a head that picks one class: that of `ids`, or else the likeliest."""
    names = classes.names()
    if ids is None:
        ids = tf.expand_dims(tf.argmax(class_logits, -1), -1)
    return {
        "probabilities": tf.nn.softmax(class_logits),
        "class_ids": ids,
        "classes": tf.gather(names, ids),
        "all_class_ids": for_each_row(tf.range(classes.count), class_logits),
        "all_classes": for_each_row(names, class_logits),
    }


def _checked_vocabulary(vocabulary: Sequence[str], count: int) -> tuple[str, ...]:
    if not isinstance(vocabulary, list | tuple):
        raise UsageError(
            f"label_vocabulary must be a list or a tuple, not {type(vocabulary).__name__}."
        )
    if others := [name for name in vocabulary if not isinstance(name, str | bytes)]:
        raise UsageError(f"label_vocabulary must hold strings, not {listing(others)}.")
    names = tuple(map(tf.compat.as_text, vocabulary))
    if len(names) != count:
        raise UsageError(
            f"label_vocabulary must name each of the {count} classes, "
            f"but it has {len(names)} entries: {listing(names)}."
        )
    if repeated := [name for name, times in collections.Counter(names).items() if times > 1]:
        raise UsageError(f"label_vocabulary repeats {listing(repeated)}. Name each class once.")
    return names
