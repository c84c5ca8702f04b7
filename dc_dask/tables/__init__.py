"""Reading tables, scanning them block by block, and encoding their columns."""
