"""The default method: how many populations a group shows, and where to cut between them."""
