"""Turns each kind of column into levels or numbers."""
