"""What each call does, whichever backend runs it."""
