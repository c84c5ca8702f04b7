"""What is kept of a batch: states that merge, and the profile that a window holds."""
