"""Opens a server by one route and prints its listeners: `listeners.py ROUTE DIRECTORY`."""

import contextlib
import json
import os
import socket
import sys

import estkit  # isort: skip
import line
import tensorflow as tf

_SO_GET_FILTER = 26


def listeners():
    """For each port, the device that it is bound to and whether it has a packet filter."""
    found = {}
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError), socket.socket(fileno=os.dup(descriptor)) as each:
            if each.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                device = each.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16)
                has_filter = len(each.getsockopt(socket.SOL_SOCKET, _SO_GET_FILTER, 1024)) > 0
                found[each.getsockname()[1]] = [device.decode().rstrip("\0"), has_filter]
    return found


class Report(tf.estimator.SessionRunHook):
    """Ends the process where the graph is complete, which is before it would need its peers."""

    def begin(self):
        print(json.dumps(listeners()), flush=True)
        os._exit(0)


def model_fn(features, labels, mode):
    return line.model_fn(features, labels, mode)._replace(training_hooks=[Report()])


def input_fn(position=None):
    return line.batches(2)


route, directory = sys.argv[1:]
if route == "by_hand":
    server = tf.compat.v1.train.Server.create_local_server()
    Report().begin()
if route == "strategy":
    tf.compat.v1.disable_eager_execution()
strategy = tf.distribute.MultiWorkerMirroredStrategy() if route.endswith("strategy") else None
config = tf.estimator.RunConfig(directory, train_distribute=strategy)
estimator = tf.estimator.Estimator(model_fn, config=config)
if route == "fit":
    estkit.training.fit(estimator, input_fn, {}, max_steps=1)
tf.estimator.train_and_evaluate(
    estimator, tf.estimator.TrainSpec(input_fn, max_steps=1), tf.estimator.EvalSpec(input_fn)
)
