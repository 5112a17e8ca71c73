"""A class for each sample."""
