"""A user's own labels, as JSON Lines or as a Label Studio export. `docs/labels.md` has both."""
