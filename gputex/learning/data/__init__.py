"""Labelled samples: where they are, their features, their splits and their changed copies."""
