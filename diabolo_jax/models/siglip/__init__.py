"""SigLIP 2 (Tschannen et al., 2025), for prediction with its published weights."""
