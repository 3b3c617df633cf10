"""What surrounds learning: the command line, files, tests of skill, and everything that is shown to people."""
