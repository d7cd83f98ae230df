"""Interaction heads: what each subject does, and to what or whom."""
