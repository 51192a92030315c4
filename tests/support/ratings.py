"""A small matrix of rank 1 with gaps, whole and as a long table."""

import numpy as np

M = np.outer([0.0, 1, 2, 3, 5, 4], [1, 2, 4, 3])
X = np.where(np.eye(6, 4, k=-1), np.nan, M)
ROWS, COLUMNS = np.nonzero(~np.isnan(X))
USERS, FILMS = np.array(["007", "Ann", "Bo", "Cy", "NA", "Zoë"]), np.array([5, 10, 200, 1000])
LONG = {"user": USERS[ROWS], "film": FILMS[COLUMNS], "stars": X[ROWS, COLUMNS]}
CELLS = tuple(LONG)
