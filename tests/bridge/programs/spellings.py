"""Imports Estimator in every way that TensorFlow 2.15 allowed, and reports what each gave."""

import importlib
import json

import tensorflow as tf
import tensorflow.compat.v1
import tensorflow.estimator
import tensorflow_estimator
from tensorflow.compat.v1 import estimator as from_v1
from tensorflow.compat.v2 import estimator as from_v2
from tensorflow.python.estimator import estimator as private_module
from tensorflow.python.estimator import keras as private_keras
from tensorflow.python.estimator.canned import dnn as private_dnn
from tensorflow.python.estimator.model_fn import EstimatorSpec

apis = {
    "tf.estimator": tf.estimator,
    "tf.compat.v2.estimator": tf.compat.v2.estimator,
    "tf.compat.v1.compat.v2.estimator": tf.compat.v1.compat.v2.estimator,
    "from tensorflow.compat.v2": from_v2,
    "import tensorflow.estimator": importlib.import_module("tensorflow.estimator"),
    "tf.compat.v1.estimator": tensorflow.compat.v1.estimator,
    "from tensorflow.compat.v1": from_v1,
    "import tensorflow.compat.v1.estimator": importlib.import_module(
        "tensorflow.compat.v1.estimator"
    ),
    "tensorflow_estimator": tensorflow_estimator.estimator,
    "tensorflow.python.estimator": private_dnn,
}
export = importlib.import_module("tensorflow.estimator.export")
same = [
    private_module.EstimatorV2 is tf.estimator.Estimator,
    EstimatorSpec is from_v1.EstimatorSpec,
    export.PredictOutput is tf.estimator.export.PredictOutput,
    private_keras.model_to_estimator.__module__.endswith("keras_lib"),
]
print(
    json.dumps(
        {
            "classes": {name: api.DNNClassifier.__name__ for name, api in apis.items()},
            "same": same,
            "model_base": private_dnn._DNNModelV2.__mro__[1].__module__.split(".")[0],
            "keras": tf.keras.Model.__module__.split(".")[0],
        }
    )
)
