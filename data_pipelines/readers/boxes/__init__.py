"""Another detector's boxes."""
