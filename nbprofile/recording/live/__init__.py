"""What a recording shows of the job while it runs."""
