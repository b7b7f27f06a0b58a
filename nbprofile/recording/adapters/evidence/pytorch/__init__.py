"""PyTorch's settings, and what its modules and its autograd graph show in the first steps."""
