"""What classifiers and segmenters share: tiles in memory, their changes and their features."""
