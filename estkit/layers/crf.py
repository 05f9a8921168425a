"""A linear-chain conditional random field, with the names and arguments of `tf.contrib.crf`.

A path's score is the sum of its tags' logits and of `transition_params[from, to]` for each pair of
neighbours. Logits are shaped [batch, time, tags]. Nothing after a row's length is looked at, so
the padding may be NaN or -1. An empty row has one path, whose score is 0.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1


def crf_log_likelihood(
    inputs: tf.Tensor,
    tag_indices: tf.Tensor,
    sequence_lengths: tf.Tensor,
    transition_params: tf.Tensor | None = None,
) -> tuple[tf.Tensor, tf.Tensor]:
    """The log probability of each row's tags, and the transitions.

    Without `transition_params`, it makes the variable `transitions`.

    >>> log_p, _ = crf_log_likelihood(tf.zeros([1, 3, 2]), [[0, 1, -1]], [2], tf.zeros([2, 2]))
    >>> round(float(tf.exp(log_p[0])), 2)  # One of four paths.
    0.25
    """
    inputs = tf.convert_to_tensor(inputs)
    if transition_params is None:
        transition_params = v1.get_variable("transitions", [inputs.shape[2]] * 2, inputs.dtype)
    score = crf_sequence_score(inputs, tag_indices, sequence_lengths, transition_params)
    return score - crf_log_norm(inputs, sequence_lengths, transition_params), transition_params


def crf_sequence_score(
    inputs: tf.Tensor,
    tag_indices: tf.Tensor,
    sequence_lengths: tf.Tensor,
    transition_params: tf.Tensor,
) -> tf.Tensor:
    """The score of each row's tags."""
    unary = crf_unary_score(tag_indices, sequence_lengths, inputs)
    return unary + tf.cast(
        crf_binary_score(tag_indices, sequence_lengths, transition_params), unary.dtype
    )


def crf_unary_score(
    tag_indices: tf.Tensor, sequence_lengths: tf.Tensor, inputs: tf.Tensor
) -> tf.Tensor:
    """The part of the score that comes from the logits."""
    tags, real = _real_tags(tag_indices, sequence_lengths)
    # With no steps, the gradient of this gather has the wrong shape in TensorFlow 2.15.
    inputs, tags = tf.pad(inputs, [[0, 0], [0, 1], [0, 0]]), tf.pad(tags, [[0, 0], [0, 1]])
    return _sum(tf.gather(inputs, tags, batch_dims=2)[:, :-1], real)


def crf_binary_score(
    tag_indices: tf.Tensor, sequence_lengths: tf.Tensor, transition_params: tf.Tensor
) -> tf.Tensor:
    """The part of the score that comes from the transitions."""
    tags, real = _real_tags(tag_indices, sequence_lengths)
    pairs = tf.stack([tags[:, :-1], tags[:, 1:]], axis=-1)
    return _sum(tf.gather_nd(tf.convert_to_tensor(transition_params), pairs), real[:, 1:])


def crf_log_norm(
    inputs: tf.Tensor, sequence_lengths: tf.Tensor, transition_params: tf.Tensor
) -> tf.Tensor:
    """The log of the sum, over all of a row's paths, of the exponential of their scores."""
    steps, real, transitions = _time_major(inputs, sequence_lengths, transition_params)
    totals = _forward(steps, real, transitions, tf.reduce_logsumexp)[-1]
    return tf.where(real[0], tf.reduce_logsumexp(totals, -1), tf.zeros([], totals.dtype))


def crf_decode(
    potentials: tf.Tensor, transition_params: tf.Tensor, sequence_length: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each row's best tags, as int32 with 0 after its length, and their score.

    >>> logits = [[[2.0, 0.0], [0.0, 1.0]]]
    >>> tags, _ = crf_decode(logits, [[0.0, -5.0], [-5.0, 0.0]], [2])  # A change costs 5.
    >>> tags.numpy().tolist()
    [[0, 0]]
    """
    potentials = tf.convert_to_tensor(potentials)
    steps, real, transitions = _time_major(potentials, sequence_length, transition_params)
    best = _forward(steps, real, transitions, tf.reduce_max)

    def step_back(following: tf.Tensor, step: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        scores, is_followed = step
        onward = tf.gather(tf.transpose(transitions), following)
        scores = tf.where(is_followed[:, None], scores + onward, scores)
        return tf.argmax(scores, -1, tf.int32)

    followed = tf.concat([real[1:], tf.zeros_like(real[:1])], 0)
    start = tf.zeros_like(real[0], tf.int32)
    tags = tf.scan(step_back, (tf.stop_gradient(best), followed), start, reverse=True)
    tags = tf.transpose(tf.where(real, tags, 0))[:, : tf.shape(potentials)[1]]
    tags.set_shape(potentials.shape[:2])
    return tags, tf.reduce_max(best[-1], -1)


def crf_marginals(
    inputs: tf.Tensor, sequence_lengths: tf.Tensor, transition_params: tf.Tensor
) -> tf.Tensor:
    """The probability of each tag at each step, over all paths. It is 0 after a row's length."""
    inputs = tf.convert_to_tensor(inputs)
    steps, real, transitions = _time_major(inputs, sequence_lengths, transition_params)
    lengths = tf.math.count_nonzero(real, 0)

    def backwards(values: tf.Tensor) -> tf.Tensor:
        return tf.reverse_sequence(values, lengths, seq_axis=0, batch_axis=1)

    before = _forward(steps, real, transitions, tf.reduce_logsumexp)
    after = _forward(backwards(steps), real, tf.transpose(transitions), tf.reduce_logsumexp)
    # Both directions have counted the step's own logit. One that is -inf rules the tag out.
    own = tf.where(tf.math.is_inf(steps), tf.zeros_like(steps), steps)
    marginals = tf.nn.softmax(before + backwards(after) - own)
    marginals *= tf.cast(real, marginals.dtype)[..., None]
    marginals = tf.transpose(marginals, [1, 0, 2])[:, : tf.shape(inputs)[1]]
    marginals.set_shape(inputs.shape)
    return marginals


def viterbi_decode(score: np.ndarray, transition_params: np.ndarray) -> tuple[list[int], float]:
    """`crf_decode` in NumPy, for the [time, tags] logits of one row."""
    if len(score) == 0:
        return [], 0.0
    best = [np.asarray(score[0])]
    for logits in score[1:]:
        best.append(logits + np.max(best[-1][:, None] + transition_params, axis=0))
    tags = [int(np.argmax(best[-1]))]
    for scores in best[-2::-1]:
        tags.append(int(np.argmax(scores + np.asarray(transition_params)[:, tags[-1]])))
    return tags[::-1], float(np.max(best[-1]))


def _real_tags(tags: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    tags = tf.cast(tags, tf.int32)
    real = tf.sequence_mask(lengths, tf.shape(tags)[1])
    return tf.where(real, tags, 0), real


def _sum(scores: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.where(real, scores, tf.zeros_like(scores)), 1)


def _time_major(
    logits: tf.Tensor, lengths: tf.Tensor, transitions: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The logits with zeros for padding, the mask of the real steps, and the transitions.

    One step of padding is added, so that a batch with no steps still has a first and a last one.
    """
    steps = tf.transpose(tf.pad(logits, [[0, 0], [0, 1], [0, 0]]), [1, 0, 2])
    lengths = tf.minimum(tf.cast(lengths, tf.int32), tf.shape(logits)[1])
    real = tf.transpose(tf.sequence_mask(lengths, tf.shape(steps)[0]))
    steps = tf.where(real[..., None], steps, tf.zeros_like(steps))
    return steps, real, tf.cast(tf.convert_to_tensor(transitions), steps.dtype)


def _forward(
    steps: tf.Tensor, real: tf.Tensor, transitions: tf.Tensor, combine: Callable[..., tf.Tensor]
) -> tf.Tensor:
    """For each step and tag, the combined scores of the paths that end there.

    After a row's length its scores stay as they were.
    """

    def advance(scores: tf.Tensor, step: tuple[tf.Tensor, tf.Tensor, tf.Tensor]) -> tf.Tensor:
        logits, is_real, is_first = step
        arriving = combine(scores[:, :, None] + transitions, axis=1)
        advanced = logits + tf.where(is_first, tf.zeros_like(arriving), arriving)
        return tf.ensure_shape(tf.where(is_real[:, None], advanced, scores), scores.shape)

    first = tf.equal(tf.range(tf.shape(steps)[0]), 0)
    return tf.scan(advance, (steps, real, first), tf.zeros_like(steps[0]))
