"""What watches over the training loop: its budget, tests of skill, metrics and progress."""
