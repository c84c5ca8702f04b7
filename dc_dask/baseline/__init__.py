"""What batches are compared with: fitting it, its file, and the migration of earlier files."""
