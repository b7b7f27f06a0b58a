"""The kernel's half of the timeline: which tracks there are, and what each viewport holds."""
