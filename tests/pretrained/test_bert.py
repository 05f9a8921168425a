import numpy as np
import pytest
import tensorflow as tf

from estkit.pretrained.bert import Bert
from estkit.pretrained.store import StoredEncoder
from tests.pretrained import tiny
from tests.pretrained.support import encoded, run


def vectors(folder, *pieces):
    return tiny.vectors(folder, [tiny.PIECES.index(p) for p in ("[CLS]", *pieces, "[SEP]")])


@pytest.mark.parametrize("in_blocks", [False, True])
def test_a_text_is_the_mean_of_its_first_pieces(in_blocks, tmp_path):
    folder = tiny.write(tmp_path / "tiny", layers=2)
    pieces = {
        "Red fox!": ["red", "fox", "!"],
        "": [],
        "runs far, far": ["run", "##s", "far", ","],
    }
    found = encoded(folder, tmp_path, list(pieces) * 7, 6, in_blocks=in_blocks)
    expected = [vectors(folder, *row).mean(0) for row in pieces.values()]
    np.testing.assert_allclose(found, expected * 7, atol=1e-5)


def test_a_word_is_its_first_piece_and_a_long_row_is_read_in_windows(tiny_encoder, tmp_path):
    rows = [["runs", "\xad", "red", "fox", "far"], [], ["fox"]]
    expected = [
        *vectors(tiny_encoder, "run", "##s", "[UNK]", "red")[[1, 3, 4]],
        *vectors(tiny_encoder, "fox", "far")[1:3],
        vectors(tiny_encoder, "fox")[1],
    ]
    np.testing.assert_allclose(encoded(tiny_encoder, tmp_path, rows, 6), expected, atol=1e-5)


def test_a_cased_encoder_that_was_saved_with_a_head(tiny_encoder, tmp_path):
    folder = tiny.write(tmp_path / "tiny", lower_case=False, prefix="bert.")
    expected = vectors(tiny_encoder, "R", "##e", "##d", "red").mean(0)
    np.testing.assert_allclose(encoded(folder, tmp_path, ["Red red"], 8), [expected], atol=1e-5)


def test_the_gradients_of_training_are_tensorflows_own(tiny_encoder, tmp_path):
    stored = StoredEncoder(tiny_encoder, tmp_path)
    architecture = stored.description.architecture
    with tf.Graph().as_default():
        bert = Bert(architecture, architecture.num_hidden_layers)
        bert.start_from(stored.checkpoint)
        ids = tf.ragged.constant([[2, 7, 3], [2, 9, 8, 6, 7, 3], [2, 3]], tf.int64)
        weights = tf.compat.v1.trainable_variables()
        both = run([tf.gradients(tf.sin(f(ids)), weights) for f in (bert, bert.in_blocks)])
    for ours, theirs in zip(*both, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
