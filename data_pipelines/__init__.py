"""What the data is, and how it becomes batches. Imports neither JAX nor `diabolo_jax`."""
