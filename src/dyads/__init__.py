"""The simple structure in a table of numbers, fast, with a certificate for every answer."""

from dyads._base.certificate import Certificate
from dyads._base.errors import ConvergenceWarning, DataWarning, InputError
from dyads._completion.api import complete
from dyads._completion.result import CompletionResult
from dyads._data.table import Table
from dyads._factors.api import factor_model
from dyads._factors.backtest import Backtest
from dyads._factors.forecast import Forecast
from dyads._factors.nowcast import News, Nowcast
from dyads._factors.result import FactorResult
from dyads._lstsq.api import lstsq
from dyads._lstsq.result import LstsqResult
from dyads._pca.api import pca
from dyads._pca.result import PCAResult
from dyads._persist.api import load, save
from dyads._rank.api import choose_rank
from dyads._rank.result import RankChoice
from dyads._read.api import read
from dyads._regression.api import regress
from dyads._regression.equations import Dependency
from dyads._regression.restrictions import WaldTest
from dyads._regression.result import RegressionResult
from dyads._report.api import plot, write_report
from dyads._robust.api import robust_low_rank
from dyads._robust.result import RobustLowRankResult
from dyads._subset.api import best_subset, subset_path
from dyads._subset.result import SubsetPath, SubsetResult
from dyads._svd.api import iter_dyads, low_rank, svd
from dyads._svd.result import Dyad, LowRankResult, SVDResult

__version__ = "0.2.0"

__all__ = [
    "Backtest",
    "Certificate",
    "CompletionResult",
    "ConvergenceWarning",
    "DataWarning",
    "Dependency",
    "Dyad",
    "FactorResult",
    "Forecast",
    "InputError",
    "LowRankResult",
    "LstsqResult",
    "News",
    "Nowcast",
    "PCAResult",
    "RankChoice",
    "RegressionResult",
    "RobustLowRankResult",
    "SVDResult",
    "SubsetPath",
    "SubsetResult",
    "Table",
    "WaldTest",
    "best_subset",
    "choose_rank",
    "complete",
    "factor_model",
    "iter_dyads",
    "load",
    "low_rank",
    "lstsq",
    "pca",
    "plot",
    "read",
    "regress",
    "robust_low_rank",
    "save",
    "subset_path",
    "svd",
    "write_report",
]
