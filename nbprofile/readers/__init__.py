"""Finding profile files and reading them. One module or package for each format."""
