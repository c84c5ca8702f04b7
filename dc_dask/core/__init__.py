"""Arithmetic on NumPy arrays: kernels, statistics and the decision rule."""
