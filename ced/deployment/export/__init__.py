"""From a stored model to a folder that ONNX Runtime can run without torch."""
