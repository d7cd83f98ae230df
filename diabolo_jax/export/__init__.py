"""A model as a folder that can be published: weights, metadata, card, and perhaps a program."""
