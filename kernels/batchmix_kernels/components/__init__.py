"""The option `components`: a row for each component of each group, and labels from those."""
