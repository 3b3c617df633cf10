"""Following a bird through every game that it can meet."""
