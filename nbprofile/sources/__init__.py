"""Finding and opening files, and grouping them into runs, hosts and windows."""
