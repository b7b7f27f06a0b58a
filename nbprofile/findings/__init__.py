"""What is worth fixing: one rule for each kind of finding, and the engine that ranks them."""
