"""The method of moments: Pearson's and Monfrini's polynomials, their roots, and the choice."""
