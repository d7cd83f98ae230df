"""A user's own labels, as JSON Lines, or Label Studio's or COCO's export: see `docs/labels.md`."""
