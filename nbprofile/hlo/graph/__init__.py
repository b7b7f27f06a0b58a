"""A module as a picture: a view chooses instructions, a scene arranges them, Graphviz draws it."""
