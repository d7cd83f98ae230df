"""Human interaction detection: DIABOLO and the H2O benchmark in JAX."""
