"""A class for each sample. It knows arrays, and no files."""
