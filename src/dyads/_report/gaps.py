"""Pictures of a completion."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._completion.result import CompletionResult
from dyads._report import marks

_BINS, _MOST_TICKS = 150, 24


def pattern(ax: Any, result: CompletionResult) -> str:
    rows, columns = result.observed[:, :2].T.astype(np.intp)
    return draw_pattern(ax, rows, columns, result.shape, result.row_names, result.column_names)


def draw_pattern(
    ax: Any,
    rows: Array,
    columns: Array,
    shape: tuple[int, int],
    row_names: Sequence[Any] | None,
    column_names: Sequence[Any] | None,
) -> str:
    """From the observed cells. A large table is cut into blocks, and each gets its share."""
    (m, n), (height, width) = shape, np.minimum(shape, _BINS)
    down, across = np.arange(m) * height // m, np.arange(n) * width // n
    counts = np.bincount(down[rows] * width + across[columns], minlength=height * width)
    shares = 100 * counts.reshape(height, width) / np.outer(np.bincount(down), np.bincount(across))
    look = {"cmap": marks.SHADES, "vmin": 0, "aspect": "auto", "interpolation": "none"}
    image = ax.imshow(shares, extent=(-0.5, n - 0.5, m - 0.5, -0.5), **look)
    _name_ticks(ax.yaxis, row_names, m)
    _name_ticks(ax.xaxis, column_names, n, rotation=90)
    marks.titled(ax, "Pattern of gaps", "column" * (not column_names), "row" * (not row_names))
    ax.spines[:].set_visible(True)
    if (height, width) == shape:
        return "Blue cells were observed, and white ones are gaps."
    ax.figure.colorbar(image, ax=ax, label="% observed").solids.set_rasterized(True)
    return "The whiter a block of cells, the more of them are gaps."


def _name_ticks(axis: Any, names: Sequence[Any] | None, size: int, **style: Any) -> None:
    if names is None:
        marks.whole_numbers(axis)
        return
    places = range(0, size, 1 if size <= _MOST_TICKS else -(-size // 12))
    axis.set_ticks(places, [marks.text(names[i], 16) for i in places], size="x-small", **style)


def held_out(ax: Any, result: CompletionResult) -> str:
    table = result._held_out()
    marks.bars(ax, list(table.index or ()), table.values[:, 0])
    marks.titled(ax, "Error on held-out cells", "root mean square error")
    return f"A second fit did not see {result.held_out_cells:,} cells. Shorter is better."


def residuals(ax: Any, result: CompletionResult) -> str:
    fitted = result.model.predict(*result.observed[:, :2].T.astype(np.intp))
    sample = marks.scatter(ax, fitted, result.observed[:, 2] - fitted, noun="cells")
    marks.rule(ax, y=0)
    marks.titled(ax, "Residuals", "model", "observed less model")
    return "Each point is an observed cell. Errors in the gaps are usually larger." + sample


def strengths(ax: Any, result: CompletionResult) -> str:
    s = np.hypot.reduce(result.left, axis=0) * np.hypot.reduce(result.right, axis=1)
    marks.curve(ax, np.arange(1, result.rank + 1), np.abs(s))
    marks.log_if_wide(ax, np.abs(s))
    marks.titled(ax, "Spectrum", "factor", "strength")
    return "The size of each factor's part of the model, in the data's units."
