"""A sentence encoder, beside ONNX Runtime."""
