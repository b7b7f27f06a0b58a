"""Rules about pauses, and about how a job changes as it runs."""
