import pytest
import tensorflow as tf

from tests.optimizers.support import session_config


@pytest.fixture
def session():
    """A session on a fresh default graph."""
    with tf.Graph().as_default(), tf.compat.v1.Session(config=session_config()) as session:
        yield session


@pytest.fixture
def optimized_session():
    """The same with graph rewriting on, for what a rewrite could break."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        yield session
