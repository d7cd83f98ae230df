"""One module for each command, with a `run` function that takes its parsed flags."""
