"""Maximum likelihood on the sketch, with or without censoring."""
