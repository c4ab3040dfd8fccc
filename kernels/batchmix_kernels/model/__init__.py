"""What every method shares: the result columns, a mixture, and the interface of a method."""
