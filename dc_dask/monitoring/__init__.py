"""Checks of many batches against one baseline, with a history and a lifetime false-alarm bound."""
