"""DETR (Carion et al., 2020) on ResNet-50, for prediction with its published weights."""
