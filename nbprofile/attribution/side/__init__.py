"""What a loop does besides training its model, and on which lines."""
