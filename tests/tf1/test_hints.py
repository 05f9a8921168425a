import numpy as np
import pytest
import tensorflow as tf

from estkit.tf1 import hints


def is_recognised(source):
    with pytest.raises(Exception) as caught:  # noqa: PT011 (each fails in its own way)
        exec(source, {"np": np, "tf": tf})
    return hints.is_from_tensorflow_1(caught.value)


@pytest.mark.parametrize(
    "source",
    [
        "tf.Session",
        "tf.contrib",
        "tf.train.AdamOptimizer",
        "tf.losses.softmax_cross_entropy",
        "tf.estimator.inputs",
        "import tensorflow.contrib.slim",
        "from tensorflow import contrib",
        "from tensorflow import gfile",
        "from tensorflow.compat.v1 import contrib",
        "from tensorflow.python.ops.control_flow_ops import while_loop",
        "from tensorflow.python.training.tracking import tracking",
        "tf.ones([1]).shape[0].value",
        "tf.compat.v1.placeholder(tf.float32)",
        "tf.data.Dataset.range(1).make_one_shot_iterator()",
        "tf.reduce_sum([1], keep_dims=True)",
        "np.float",
    ],
)
def test_version_1_code_is_recognised(source):
    assert is_recognised(source)


@pytest.mark.parametrize(
    "source",
    ["tf.Sesion", "tf.train.Adamm", "np.Session", "import tensorflow.absent", "import a.contrib"],
)
def test_other_mistakes_are_not(source):
    assert not is_recognised(source)
