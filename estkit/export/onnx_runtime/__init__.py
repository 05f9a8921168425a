"""Runs an ONNX export on the raw values that its SavedModel takes. This needs no TensorFlow."""
