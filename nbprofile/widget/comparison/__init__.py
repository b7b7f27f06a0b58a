"""The widget of a comparison."""
