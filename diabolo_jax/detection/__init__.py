"""Boxes, anchors, matching and non-maximum suppression, all with fixed shapes."""
