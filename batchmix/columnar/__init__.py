"""Arrow arrays as kernels need them: numbers, and keys as ids."""
