"""Writing a run in standard formats."""
