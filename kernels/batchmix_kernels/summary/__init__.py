"""From a group's values to its mergeable digest: moments, tallies and a sketch."""
