"""The general fitter: any number of normals, and censored rows."""
