"""From a file to its rows of a table."""
