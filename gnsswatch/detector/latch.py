"""Hysteresis in time."""

from dataclasses import dataclass

from gnsswatch.core.constants import EPOCHS_PER_S


@dataclass
class Latch:
    """Turns on after its cause has lasted, and off after its all-clear has. Call it once an epoch."""

    on_after_s: float
    off_after_s: float
    is_on: bool = False
    epochs: int = 0

    def flips(self, cause: bool, all_clear: bool) -> bool:
        self.epochs = self.epochs + 1 if (all_clear if self.is_on else cause) else 0
        if self.epochs < (self.off_after_s if self.is_on else self.on_after_s) * EPOCHS_PER_S:
            return False
        self.is_on, self.epochs = not self.is_on, 0
        return True
