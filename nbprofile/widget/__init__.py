"""The widget: the kernel's side of it, its static fallbacks and the built front end."""
