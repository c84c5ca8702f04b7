"""Reads cells as text, numbers, times or vectors, one cell at a time and whatever their storage type."""
