"""Many tables from one file: what is new in each, who is told, and one overview."""
