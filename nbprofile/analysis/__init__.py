"""One module or package for each question. A trace goes in and frames come out."""
