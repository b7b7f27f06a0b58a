"""From a thread's frames to the names of the user's lines, and of what they call."""
