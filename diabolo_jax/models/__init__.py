"""The networks, each beside its losses. `diabolo.py` joins them."""
