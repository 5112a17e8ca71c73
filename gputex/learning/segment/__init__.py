"""A class for each pixel. It knows arrays, and no files."""
