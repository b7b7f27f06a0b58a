"""The user's code in the widget: the Source tab, and the lines of what is selected."""
