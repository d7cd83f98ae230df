"""From the results of frames to tracks and events. No JAX."""
