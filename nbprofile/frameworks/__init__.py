"""What PyTorch, XLA, TensorFlow and others call things."""
