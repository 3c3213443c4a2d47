"""One description of a network, which NumPy, torch and ONNX each read, and a policy around it."""
