"""Ending the trace at `max_events`, and tracing a few more steps when the job turns slow."""
