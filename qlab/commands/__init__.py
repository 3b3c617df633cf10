"""One file for each mode. The Python calls use the same code."""
