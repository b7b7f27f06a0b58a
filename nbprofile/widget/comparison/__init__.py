"""A comparison on show: its tables, the widget, and the text and HTML that stand in for it."""
