"""A reader for each label format. Each fills in `Draft`s, and `resolve` makes them `Scene`s."""
