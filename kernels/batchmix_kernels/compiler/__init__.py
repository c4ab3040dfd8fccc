"""What kernels are written with: compilation, vectors, pointers, exp, log and sorting."""
