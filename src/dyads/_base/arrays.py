"""The array type used throughout."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
