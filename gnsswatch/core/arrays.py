"""Names for the array types in signatures."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Floats32: TypeAlias = NDArray[np.float32]
Complexes: TypeAlias = NDArray[np.complexfloating[Any, Any]]
Integers: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]
RawSamples: TypeAlias = NDArray[Any]
"""Sample components as a source delivers them: one dimension, I and Q interleaved unless real."""
Records: TypeAlias = NDArray[Any]
"""An array with named fields."""
Record: TypeAlias = Any
"""One element of `Records`. Inside a kernel its fields are attributes."""
