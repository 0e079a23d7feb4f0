"""Parakeet and its streaming form, beside ONNX Runtime."""
