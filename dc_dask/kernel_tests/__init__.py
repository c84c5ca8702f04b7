"""The paper's tests, on rows of numbers."""
