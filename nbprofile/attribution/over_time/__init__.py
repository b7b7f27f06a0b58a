"""What shows only in the whole history of a job: how often it stalls, and whether it slows down."""
