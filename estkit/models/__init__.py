"""The canned model_fns, and the step from logits to an EstimatorSpec that any model_fn can use."""

from estkit.models.dnn import dnn_logits, dnn_model_fn
from estkit.models.params import DNN_KEYS, RNN_KEYS
from estkit.models.rnn import rnn_logits, rnn_model_fn
from estkit.models.spec import TRAINING_KEYS, estimator_spec

__all__ = [
    "DNN_KEYS",
    "RNN_KEYS",
    "TRAINING_KEYS",
    "dnn_logits",
    "dnn_model_fn",
    "estimator_spec",
    "rnn_logits",
    "rnn_model_fn",
]
