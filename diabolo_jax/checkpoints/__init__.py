"""Models on disk: our own, and the published weights that training can start from."""
