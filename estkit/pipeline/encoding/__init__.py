"""From raw values to model inputs, with the same ops in training and in the export."""

from estkit.pipeline.encoding.encoding import LENGTH_KEY, Encoding, fit_encoding

__all__ = ["LENGTH_KEY", "Encoding", "fit_encoding"]
