"""The network, and the weights that it can start from."""
