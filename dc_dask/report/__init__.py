"""Offline HTML pages and charts, made from results' dictionaries alone."""
