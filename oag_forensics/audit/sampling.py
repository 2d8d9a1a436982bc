"""A sample for manual inspection that anyone can draw again."""

import math
from dataclasses import dataclass

from oag_forensics.errors import InputError


@dataclass(frozen=True)
class SamplePlan:
    confidence: float = 0.95
    tolerable_rate: float = 0.05
    seed: str = "1"

    def __post_init__(self) -> None:
        for name in ("confidence", "tolerable_rate"):
            if not 1e-9 < getattr(self, name) < 1:
                raise InputError(f"{name} is a fraction between 0 and 1, such as 0.95 or 0.05")

    @property
    def size(self) -> int:
        """If this many show no deviation, the rate is below the tolerable one."""
        exact = math.log1p(-self.confidence) / math.log1p(-self.tolerable_rate)
        return max(1, math.ceil(round(exact, 9)))  # rounded so that every machine agrees

    def __str__(self) -> str:
        return (
            f"{self.size:,} items give {self.confidence * 100:g}% confidence of a deviation rate"
            f" below {self.tolerable_rate * 100:g}%, if none of them deviates"
        )
