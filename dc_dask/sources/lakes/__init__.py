"""Delta Lake and Iceberg tables. Their libraries say which files and rows are live."""
