"""From alarm to cause: what happened to a failed batch, where, and to which rows. No verdict rests on it."""
