"""A task, a model family and an export format from outside the package, each as one class."""

import json

import tensorflow as tf

import estkit
from estkit import pipeline


@pipeline.TASKS.add
class Counts(pipeline.Task):
    name = "counts"
    reads = estkit.data.Task.REGRESSION

    def head(self, encoding, training):
        return estkit.heads.PoissonRegressionHead(weight_column=self.weight_key)

    def outputs(self, predictions, encoding):
        return {"prediction": predictions["predictions"][:, 0]}


@pipeline.FAMILIES.add
class Linear(pipeline.Family):
    name = "linear"

    def default_params(self, encoding, rows):
        return {"optimizer": "Adam", "learning_rate": 0.05}

    def spec(self, inputs, labels, mode, head, params, config):
        features = inputs.features
        logits = estkit.layers.linear_model(features, inputs.context_columns, head.logits_dimension)
        return estkit.models.estimator_spec(
            head,
            features=features,
            labels=labels,
            mode=mode,
            logits=logits,
            params=params,
            config=config,
        )


@pipeline.EXPORTERS.add
class Shapes(pipeline.Exporter):
    name = "shapes"

    def write(self, model, checkpoint, export_dir):
        path = export_dir / "shapes.json"
        path.write_text(json.dumps(dict(tf.train.list_variables(checkpoint))))
        return path
