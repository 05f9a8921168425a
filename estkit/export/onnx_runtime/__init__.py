"""Runs an ONNX export on the raw values that its SavedModel takes. This needs no TensorFlow."""

from estkit.export.onnx_runtime.session import OnnxExport

__all__ = ["OnnxExport"]
