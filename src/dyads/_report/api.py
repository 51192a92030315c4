"""`plot` and `write_report`. They load matplotlib and jinja2 when they are first called."""

from functools import partial
from typing import Any

from dyads._base.errors import InputError
from dyads._base.staging import write_file
from dyads._report.pictures import chart_of
from dyads._results.result import Result


def plot(result: Any, kind: str | None = None, ax: Any = None, **options: Any) -> Any:
    """Draw one of a result's usual pictures with matplotlib.

    Parameters
    ----------
    result
        What a function of dyads returned.
    kind : str, optional
        Such as "spectrum", "scores", "biplot", "residuals", "path" or "gaps". By default the
        result's main picture. The error for a wrong kind lists those that the result has.
    ax : matplotlib.axes.Axes, optional
        By default those of a new pyplot figure.
    **options
        For scores and biplots: ``color``, the name of a label column or a label for each row, and
        ``components``, which two to draw, counted from 1. Loadings take ``components`` too.
        For factors and forecasts: ``steps``, and for forecasts the ``series`` to draw.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import dyads
    >>> from matplotlib.figure import Figure
    >>> fit = dyads.pca([[1, 2], [2, 5], [3, 6]], 2)
    >>> dyads.plot(fit, "scores", Figure().subplots(), color=["a", "a", "b"]).get_xlabel()
    'PC1 (98.8%)'
    """
    from dyads._report.plots.draw import draw

    chart = chart_of(_checked("plot", result), kind, options)
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(layout="constrained").subplots()
    elif not hasattr(ax, "scatter"):
        raise InputError(f"ax must be one matplotlib Axes, not a {type(ax).__name__}.")
    draw(ax, chart)
    return ax


def write_report(result: Any, path: Any, *, title: str | None = None, color: Any = None) -> None:
    """Write one HTML page that needs no other file: finding, certificate, notes, plots, tables.

    Parameters
    ----------
    result
        What a function of dyads returned.
    path : str or path
        The page appears whole, or any earlier one stays as it was.
    title : str, optional
        What the data is, for the heading.
    color : optional
        As for `plot`.
    """
    from dyads._report.page import write_page

    write_file(path, partial(write_page, _checked("write_report", result), title, color))


def _checked(function: str, result: object) -> Result:
    if not isinstance(result, Result):
        raise InputError(
            f"{function} takes a result of dyads, such as pca returns, not a "
            f"{type(result).__name__}. For an estimator, pass its result_."
        )
    return result
