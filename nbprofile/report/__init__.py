"""Words and tables for people: the headline, text for a terminal, and static HTML."""
