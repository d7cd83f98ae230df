"""Scoring and reports. Imports neither JAX nor TensorFlow."""
