"""The standardisation that a trained model's features go through, in training and in the monitor alike."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gnsswatch.core.arrays import Floats, Floats32
from gnsswatch.core.errors import InputError
from gnsswatch.store.model_folder import pack_arrays, unpack_arrays

# A residual that hardly varied in training can lie any number of deviations out in other data.
_MAX_DEVIATIONS = 1e6


@dataclass(frozen=True)
class Scaler:
    means: Floats
    scales: Floats

    def __call__(self, features: NDArray[np.floating]) -> Floats32:
        """An unknown value stays NaN."""
        scaled = (features - self.means) / self.scales
        return np.asarray(scaled.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS, out=scaled), np.float32, order="C")

    def packed(self) -> bytes:
        return pack_arrays({"means": self.means, "scales": self.scales})


def unpack_scaler(content: bytes, origin: Path | str, feature_count: int) -> Scaler:
    arrays = unpack_arrays(content, origin)
    means, scales = (arrays.get(name, np.empty(0)) for name in ("means", "scales"))
    for values in (means, scales):
        if values.shape != (feature_count,) or values.dtype.kind != "f" or not np.isfinite(values).all():
            raise InputError(f"{origin} has to hold a mean and a scale for each of the card's features.")
    if (scales <= 0).any():
        raise InputError(f"{origin} has a scale that is not above zero.")
    return Scaler(means, scales)
