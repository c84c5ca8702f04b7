"""Where rows come from: frames, Arrow streams and files."""
