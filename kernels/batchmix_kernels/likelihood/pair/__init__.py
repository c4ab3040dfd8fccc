"""The fast fitter of two normals: starts, a coarse search, and Newton's method."""
