"""From fits to labels for rows."""
