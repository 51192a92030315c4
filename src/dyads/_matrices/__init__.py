"""One protocol for every kind of storage, and the matrix that solvers see through it."""
