"""A sample of actions for manual inspection, which anyone can draw again from its seed."""

import math
from dataclasses import dataclass

from oag_forensics.errors import InputError
from oag_forensics.store.database import Database

_DRAW = """
create table {schema}.sample as
with drawn as (
    from {schema}.actions order by sha256(json_array($seed, run_id, action)::text) limit $size
),
approvers as (
    select run_id, action, string_agg(distinct actor, ', ' order by actor) as approved_by
    from decisions semi join drawn using (run_id, action)
    where type = 'approval.granted' group by all
)
select * exclude (action) from drawn left join approvers using (run_id, action)
order by timestamp, run_id, sequence
"""


@dataclass(frozen=True)
class SamplePlan:
    confidence: float = 0.95
    tolerable_rate: float = 0.05
    seed: str = "1"

    def __post_init__(self) -> None:
        for name in ("confidence", "tolerable_rate"):
            if not 1e-9 < getattr(self, name) < 1:
                raise InputError(f"{name} must be a fraction between 0 and 1, such as 0.95 or 0.05")

    @property
    def size(self) -> int:
        """How many items must show no deviation to put the rate below the tolerable one."""
        exact = math.log1p(-self.confidence) / math.log1p(-self.tolerable_rate)
        return max(1, math.ceil(round(exact, 9)))  # rounded so that every machine agrees

    def draw(self, database: Database, schema: str) -> None:
        """Create the schema's table `sample` from its table `actions`."""
        database.run(_DRAW.format(schema=schema), {"seed": self.seed, "size": self.size})

    def __str__(self) -> str:
        return (
            f"{self.size:,} items give {self.confidence * 100:g}% confidence of a deviation rate"
            f" below {self.tolerable_rate * 100:g}%, if none of them deviates"
        )
