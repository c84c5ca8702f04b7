"""Where rows come from: frames, Arrow streams, files, lakehouse tables, databases and Spark."""
