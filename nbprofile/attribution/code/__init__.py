"""Whose code an event or some time is: the line, the function, and the library that it calls."""
