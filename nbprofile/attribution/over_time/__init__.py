"""What shows in the history of a job: its pauses, how often it stalls, and whether it slows."""
