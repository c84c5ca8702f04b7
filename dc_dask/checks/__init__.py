"""Drift and independence checks on tables."""
