"""What a recording sees for itself, for the whole block, with or without a framework."""
