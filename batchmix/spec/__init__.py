"""What a call asks for, checked once: its options, its columns, and those of its result."""
