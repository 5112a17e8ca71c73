"""Helpers that every layer uses. They know nothing of features, files or devices."""
