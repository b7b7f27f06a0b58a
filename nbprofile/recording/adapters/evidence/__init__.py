"""What the rules need and no trace holds: settings, and facts from a job's first steps."""
