"""Labelled images, tables and strokes, read into the arrays that are learnt from."""
