"""What ran, where, in which step, and what it waited for. Every analysis reads this."""
