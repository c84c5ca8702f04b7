"""Reads a source for jobs: scans, and the one executor that runs them."""
