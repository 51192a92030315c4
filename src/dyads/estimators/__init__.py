"""scikit-learn estimators over the functions of dyads. Each keeps the whole answer in `result_`.

`PCA`, `TruncatedSVD` and `LinearRegression` extend scikit-learn's classes of the same names and
replace the fitting, so they have its arguments, attributes and methods.
"""

import importlib.util

if importlib.util.find_spec("sklearn") is None:
    raise ImportError("dyads.estimators needs scikit-learn 1.7 or later. Install it.")

from dyads.estimators._best_subset import BestSubsetRegression
from dyads.estimators._imputer import LowRankImputer
from dyads.estimators._linear_regression import LinearRegression
from dyads.estimators._pca import PCA
from dyads.estimators._truncated_svd import TruncatedSVD

__all__ = ["PCA", "BestSubsetRegression", "LinearRegression", "LowRankImputer", "TruncatedSVD"]

# A pickle names an estimator by its module, and this one is public and stays.
for _name in __all__:
    globals()[_name].__module__ = __name__
