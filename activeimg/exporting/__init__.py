"""A run as ONNX graphs and plain tables, for programs without PyTorch."""
