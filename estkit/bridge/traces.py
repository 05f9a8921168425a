"""A step's timings in the format of Chrome's trace viewer."""

import tensorflow as tf
from tensorflow.python.client import timeline


def chrome_trace(metadata: tf.compat.v1.RunMetadata) -> str:
    """The JSON for a run that was fully traced."""
    return timeline.Timeline(metadata.step_stats).generate_chrome_trace_format()
