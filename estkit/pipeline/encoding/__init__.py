"""From raw values to model inputs, with the same ops in training and in the export."""

from estkit.pipeline.encoding.base import ModelInputs
from estkit.pipeline.encoding.encoding import LENGTH_KEY, Encoding, EncodingFitter, pad
from estkit.pipeline.encoding.sequences import SequenceColumn

__all__ = ["LENGTH_KEY", "Encoding", "EncodingFitter", "ModelInputs", "SequenceColumn", "pad"]
