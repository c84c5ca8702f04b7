"""Tables and queries in PostgreSQL, SQLite and DuckDB."""
