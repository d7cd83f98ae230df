"""Losses, the optimiser, the step, the loop and checkpoints."""
