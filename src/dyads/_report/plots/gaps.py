"""The pattern of a table's gaps."""

from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap

from dyads._report.plots.marks import MAIN, text, whole_numbers
from dyads._results.charts import GapPattern, Names

_SHADES = LinearSegmentedColormap.from_list("shades", ["#ffffff", MAIN])
_BINS, _MOST_TICKS = 150, 24


def pattern(ax: Any, chart: GapPattern) -> str:
    """A large table is cut into blocks, and each is shaded by its share of observed cells."""
    (m, n), (height, width) = chart.shape, np.minimum(chart.shape, _BINS)
    down, across = np.arange(m) * height // m, np.arange(n) * width // n
    blocks = down[chart.cells[0]] * width + across[chart.cells[1]]
    counts = np.bincount(blocks, minlength=height * width)
    shares = 100 * counts.reshape(height, width) / np.outer(np.bincount(down), np.bincount(across))
    look = {"cmap": _SHADES, "vmin": 0, "aspect": "auto", "interpolation": "none"}
    image = ax.imshow(shares, extent=(-0.5, n - 0.5, m - 0.5, -0.5), **look)
    _name_ticks(ax.yaxis, chart.row_names, m, "row")
    _name_ticks(ax.xaxis, chart.column_names, n, "column", rotation=90)
    ax.spines[:].set_visible(True)
    if (height, width) == chart.shape:
        return "Blue cells were observed, and white ones are gaps."
    ax.figure.colorbar(image, ax=ax, label="% observed").solids.set_rasterized(True)
    return "The whiter a block of cells, the more of them are gaps."


def _name_ticks(axis: Any, names: Names | None, size: int, noun: str, **style: Any) -> None:
    if names is None:
        whole_numbers(axis)
        axis.set_label_text(noun)
        return
    places = range(0, size, 1 if size <= _MOST_TICKS else -(-size // 12))
    axis.set_ticks(places, [text(names[i], 16) for i in places], size="x-small", **style)
