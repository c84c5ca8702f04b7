"""Tests that learn what to look for from rows set aside, and count it in the others."""
