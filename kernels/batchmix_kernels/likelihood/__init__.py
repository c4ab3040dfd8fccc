"""Maximum likelihood on the sketch: starts, a coarse search, and Newton's method."""
