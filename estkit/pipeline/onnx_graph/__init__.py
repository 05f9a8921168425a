"""From a trained model to an ONNX graph.

The model is traced once more in TensorFlow, and that graph is translated op by op. Plain
arithmetic comes from the model's own encoders, layers and head. What they do with regular
expressions, ragged tensors and loops is written again here, on ONNX's own operators.
"""
