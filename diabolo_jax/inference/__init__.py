"""From pixels to triplets."""
