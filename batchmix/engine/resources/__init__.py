"""What a call works with: threads, memory, temporary files, and its ways to tell the user."""
