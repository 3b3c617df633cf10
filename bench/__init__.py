"""Measurements. Run each from the project's folder, as in `python -m bench.speed`."""
