"""What follows from a mixture: its p-value, status, threshold, modes, errors and labels."""
