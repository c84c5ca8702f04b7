"""The decision rule, exact counts and permutation laws. NumPy and SciPy only."""
