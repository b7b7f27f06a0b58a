"""Work that keeps the hardware busy, and that nobody needs."""
