"""Plays the tasks of several jobs in turn: `one_process_cluster.py DIRECTORY ADDRESS...`."""

import json
import os
import sys
from types import SimpleNamespace

import line
import tensorflow as tf

v1 = tf.compat.v1
v1.disable_eager_execution()
directory, chief, ps, evaluator, *remote = sys.argv[1:]
roles, servers = [], []


def model_fn(features, labels, mode, config):
    spec = line.model_fn(features, labels, mode)
    roles.append(
        {
            "task": [config.task_type, config.task_id, config.global_id_in_cluster],
            "sizes": [config.num_worker_replicas, config.num_ps_replicas],
            "master": config.master,
            "device": v1.trainable_variables()[0].device,
        }
    )
    return spec


def estimator(name, **arguments):
    config = tf.estimator.RunConfig(os.path.join(directory, name), **arguments)
    return tf.estimator.Estimator(model_fn, config=config)


def mirrored():
    model = estimator(
        "mirrored",
        train_distribute=tf.distribute.MirroredStrategy(["/cpu:0", "/cpu:1"]),
        session_config=v1.ConfigProto(device_count={"CPU": 2}, allow_soft_placement=True),
    )
    model.train(lambda: line.batches(1, 2), steps=5)
    return {"w": float(model.get_variable_value("w"))}


def remote_cluster():
    cluster = {"worker": remote}
    servers.extend(tf.distribute.Server(cluster, "worker", index) for index in range(len(remote)))
    settings = SimpleNamespace(
        train_distribute=v1.distribute.MirroredStrategy(),
        eval_distribute=v1.distribute.MirroredStrategy(),
        remote_cluster=cluster,
    )
    model = estimator("remote", experimental_distribute=settings)
    model.train(lambda: line.batches(2), steps=5)
    mae = model.evaluate(lambda: line.batches(2), steps=1)["mae"]
    return {"w": float(model.get_variable_value("w")), "mae": float(mae)}


def parameter_server():
    training = {"chief": [chief], "ps": [ps]}
    servers.append(tf.distribute.Server(training, "ps", 0))
    roles.clear()
    for job in ("chief", "evaluator"):
        cluster = training | {"evaluator": [evaluator]}
        task = {"type": "chief", "index": 0}
        os.environ["TF_CONFIG"] = json.dumps({"cluster": cluster, "task": task})
        strategy = v1.distribute.experimental.ParameterServerStrategy()
        os.environ["TF_CONFIG"] = json.dumps({"cluster": cluster, "task": task | {"type": job}})
        model = estimator("ps", train_distribute=strategy)
        tf.estimator.train_and_evaluate(
            model,
            tf.estimator.TrainSpec(lambda: line.batches(2), max_steps=5),
            tf.estimator.EvalSpec(
                lambda: line.batches(2), steps=1, start_delay_secs=0, throttle_secs=0
            ),
        )
    return {"w": float(model.get_variable_value("w")), "roles": roles}


print(json.dumps({job.__name__: job() for job in (mirrored, remote_cluster, parameter_server)}))
