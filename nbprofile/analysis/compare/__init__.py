"""Two sets of runs, step against step: by how much they differ, and why."""
