"""A tiny model, and ways to train it with less ceremony than an Estimator needs."""

import contextlib

import numpy as np
import tensorflow as tf

import estkit
from estkit.models.spec import estimator_spec

v1 = tf.compat.v1

SHADOW = "/ExponentialMovingAverage"


def session_config(parallel=False):
    """Two CPU devices. Graph rewriting and thread pools would take longer than the steps."""
    threads = 0 if parallel else -1
    config = v1.ConfigProto(device_count={"CPU": 2}, inter_op_parallelism_threads=threads)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return config


def run_config(**options):
    defaults = {"checkpoint_save_graph_def": False, "save_summary_steps": 0, "tf_random_seed": 1}
    return tf.estimator.RunConfig(session_config=session_config(True), **{**defaults, **options})


def variable(name, value, dtype=tf.float32, **options):
    value = np.asarray(value, dtype.as_numpy_dtype)

    def initializer(shape, dtype, partition_info=None):
        if partition_info is None:
            return tf.constant(value)
        return tf.constant(value[partition_info.var_offset[0] :][: shape[0]])

    return v1.get_variable(name, value.shape, dtype, initializer, **options)


def initialize(session):
    session.run([v1.global_variables_initializer(), v1.local_variables_initializer()])


def read_checkpoint(path):
    reader = tf.train.load_checkpoint(str(path))
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def assert_same(actual, expected, tolerance=0.0):
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(actual[name], value, tolerance, tolerance, err_msg=name)


def average(history, decay=0.999, first_update=1):
    """The NumPy moving average of the weights before training and after each update."""
    result = np.float64(history[0])
    for n, weights in enumerate(history[1:], first_update):
        kept = min(decay, (1 + n) / (10 + n))
        result = kept * result + (1 - kept) * weights
    return result


def batch(step, size=8):
    """Rows with repeated ids. The batch of a step is always the same."""
    random = np.random.default_rng(step)
    ids, x = random.integers(0, 6, size), random.normal(size=(size, 2)).astype("f")
    return {"id": ids, "x": x}, (ids[:, None] / 3 + x[:, :1]).astype("f")


def model_fn(features, labels, mode, params, config):
    """A table, a hidden matrix, an output layer and a linear part, from fixed starting values."""
    random = np.random.default_rng(0)
    shape = (params.get("rows", 6), 4)
    partitioner = v1.fixed_size_partitioner(params["parts"]) if params.get("parts") else None
    start = random.uniform(-0.5, 0.5, shape)
    table = variable("embedding_weights", start, partitioner=partitioner)
    hidden = variable("hidden/kernel", random.uniform(-0.5, 0.5, (6, 3)))
    output = variable("logits/kernel", random.uniform(-0.5, 0.5, (3, 1)))
    bias = variable("linear/bias", [0.0])
    # Ids are spread over the whole table, and so over its parts.
    rows = features["id"] * (shape[0] // 6)
    embedded = v1.nn.embedding_lookup(table, rows, partition_strategy="div")
    logits = tf.tanh(tf.concat([embedded, features["x"]], 1) @ hidden) @ output + bias
    return estimator_spec(
        params.get("head") or estkit.heads.RegressionHead(),
        features=features,
        labels=labels,
        mode=mode,
        logits=logits,
        params=params,
        config=config,
        linear_variables=[bias] if "linear_optimizer" in params else [],
    )


class Trainer:
    def __init__(self, session, spec, inputs, directory):
        self.session, self.spec, self._inputs, self._directory = session, spec, inputs, directory

    def feed(self, data):
        return dict(zip(tf.nest.flatten(self._inputs), tf.nest.flatten(data), strict=True))

    def step(self, data=None):
        data = data or batch(self.global_step)
        return self.session.run([self.spec.loss, self.spec.train_op], self.feed(data))[0]

    def train(self, steps):
        return [self.step() for _ in range(steps)]

    @property
    def global_step(self):
        return self.session.run(v1.train.get_global_step())

    def weights(self):
        """The raw weights by name, with partitioned variables made whole."""
        parts = {}
        for weight in v1.trainable_variables():
            parts.setdefault(weight.op.name.split("/part_")[0], []).append(weight)
        return {name: np.concatenate(values) for name, values in self.session.run(parts).items()}

    def save(self):
        self._directory.mkdir(exist_ok=True)
        prefix = f"{self._directory}/model.ckpt"
        saver = self.spec.scaffold.saver
        return saver.save(self.session, prefix, self.global_step, write_meta_graph=False)


@contextlib.contextmanager
def trainer(directory, **params):
    """Starts or resumes `model_fn` through its scaffold, as Estimator does."""
    with tf.Graph().as_default():
        features = {
            "id": v1.placeholder(tf.int64, [None]),
            "x": v1.placeholder(tf.float32, [None, 2]),
        }
        labels = v1.placeholder(tf.float32, [None, 1])
        spec = model_fn(features, labels, "train", params, None)
        creator = v1.train.ChiefSessionCreator(spec.scaffold, "", session_config(), str(directory))
        with creator.create_session() as session:
            yield Trainer(session, spec, (features, labels), directory)


def input_fn(first=0, batches=20, size=8):
    def dataset():
        rows = [batch(step, size) for step in range(first, first + batches)]
        joined = tf.nest.map_structure(lambda *columns: np.concatenate(columns), *rows)
        return tf.data.Dataset.from_tensor_slices(joined).batch(size)

    return dataset


def receiver_fn():
    inputs = {"id": v1.placeholder(tf.int64, [None]), "x": v1.placeholder(tf.float32, [None, 2])}
    return tf.estimator.export.ServingInputReceiver(inputs, inputs)


def read_export(directory):
    return read_checkpoint(f"{tf.compat.as_str_any(directory)}/variables/variables")
