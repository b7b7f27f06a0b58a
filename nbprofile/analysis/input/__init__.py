"""Whether the loop waits for its input, and for which stage of it."""
