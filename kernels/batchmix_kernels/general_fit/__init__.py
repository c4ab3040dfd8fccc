"""Maximum likelihood for any number of normals, with or without censoring."""
