"""Names for the array types that cross module borders."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


class Rows(NamedTuple):
    """Compressed rows: row r holds the entries from `starts[r]` to `starts[r + 1]`."""

    starts: Ints
    columns: Ints
    values: Floats
