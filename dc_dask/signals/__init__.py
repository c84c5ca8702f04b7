"""What is judged: signals, the one judge that runs them, and their findings."""
