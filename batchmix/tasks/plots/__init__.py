"""Pictures of fits over their rows. This needs matplotlib."""
