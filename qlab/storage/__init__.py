"""Models, checkpoints and the folder of a run."""
