"""The CRF against brute force over every path."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from estkit.layers import crf


def path_scores(logits, transitions):
    """Every path through one row's real steps, with its score."""
    return {
        path: sum(logits[step, tag] for step, tag in enumerate(path))
        + sum(transitions[pair] for pair in itertools.pairwise(path))
        for path in itertools.product(range(len(transitions)), repeat=len(logits))
    }


def probabilities(logits, transitions):
    scores = path_scores(logits, transitions)
    total = np.logaddexp.reduce(list(scores.values()), dtype=float)
    return {path: np.exp(score - total) for path, score in scores.items()}


@pytest.fixture(scope="module")
def compute():
    """One graph, whose sizes are all unknown."""
    v1 = tf.compat.v1
    with tf.Graph().as_default():
        logits, _, lengths, transitions = inputs = [
            v1.placeholder(dtype, [None] * rank)
            for dtype, rank in ((tf.float64, 3), (tf.int64, 2), (tf.int32, 1), (tf.float64, 2))
        ]
        log_likelihood, _ = crf.crf_log_likelihood(*inputs)
        fetches = [
            log_likelihood,
            *crf.crf_decode(logits, transitions, lengths),
            crf.crf_marginals(logits, lengths, transitions),
            *map(tf.convert_to_tensor, tf.gradients(log_likelihood, [logits, transitions])),
        ]
        session = v1.Session()
    with session:
        yield lambda *values: session.run(fetches, dict(zip(inputs, values, strict=True)))


@given(
    lengths=st.lists(st.integers(0, 4), min_size=1, max_size=4),
    spare=st.integers(0, 2),
    n_tags=st.integers(1, 3),
    scale=st.sampled_from([1, 300]),
    seed=st.integers(0, 99),
)
def test_equals_brute_force_with_padding_and_empty_rows(
    compute, lengths, spare, n_tags, scale, seed
):
    random = np.random.default_rng(seed)
    shape = (len(lengths), max(lengths) + spare)
    logits = scale * random.normal(size=(*shape, n_tags))
    transitions = scale * random.normal(size=(n_tags, n_tags))
    tags = random.integers(n_tags, size=shape)
    for row, length in enumerate(lengths):
        logits[row, length:], tags[row, length:] = np.nan, -1

    log_p, best, best_score, marginals, by_logit, by_transition = compute(
        logits, tags, lengths, transitions
    )

    pair_counts = np.zeros_like(transitions)  # Those seen, less those expected.
    for row, length in enumerate(lengths):
        real, seen = logits[row, :length], tuple(tags[row, :length])
        scores = path_scores(real, transitions)
        winner = max(scores, key=scores.get)
        total = np.logaddexp.reduce(list(scores.values()), dtype=float)
        assert log_p[row] == pytest.approx(scores[seen] - total, abs=1e-8)
        assert best[row].tolist() == [*winner] + [0] * (shape[1] - length)
        assert best_score[row] == pytest.approx(scores[winner])
        assert crf.viterbi_decode(real, transitions) == ([*winner], pytest.approx(scores[winner]))

        expected, one_hot = np.zeros((2, shape[1], n_tags))
        one_hot[range(length), seen] = 1
        for path, probability in probabilities(real, transitions).items():
            expected[range(length), path] += probability
            for pair in itertools.pairwise(path):
                pair_counts[pair] += (path == seen) - probability
        np.testing.assert_allclose(marginals[row], expected, atol=1e-8)
        np.testing.assert_allclose(by_logit[row], one_hot - expected, atol=1e-8)
    np.testing.assert_allclose(by_transition, pair_counts, atol=1e-8)


def test_a_transition_of_minus_infinity_is_never_taken(compute):
    transitions = [[0, -np.inf], [0, 0]]
    log_p, best, _, marginals, *_ = compute([[[1, 0], [0, 2]]], [[1, 1]], [2], transitions)
    total = np.e + 1 + np.e**2  # The paths 00, 10 and 11.
    assert best.tolist() == [[1, 1]]
    assert np.exp(log_p[0]) == pytest.approx(np.e**2 / total)
    assert marginals[0, 0, 0] == pytest.approx(np.e / total)


def test_a_tag_out_of_range_is_an_error(compute):
    with pytest.raises(tf.errors.InvalidArgumentError):
        compute(np.zeros([1, 2, 2]), [[0, 2]], [2], np.zeros([2, 2]))
