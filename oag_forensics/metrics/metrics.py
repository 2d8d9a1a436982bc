"""What `case.metrics()` returns."""

from typing import TYPE_CHECKING

from oag_forensics._util.files import StrPath
from oag_forensics._util.text import did_you_mean
from oag_forensics.errors import InputError
from oag_forensics.metrics.definitions import COMPARISONS, TABLES
from oag_forensics.metrics.display import metrics_text
from oag_forensics.metrics.measuring import Bucket, Measures, keys_of
from oag_forensics.verify.verified import VerifiedLedger

if TYPE_CHECKING:
    import altair as alt
    import pandas as pd


class Metrics:
    """Each table is an attribute, such as `cost` or `tools`, and a pandas frame."""

    def __init__(self, ledger: VerifiedLedger, measures: Measures, by: Bucket | None) -> None:
        keys_of("runs", by)
        self._ledger, self._measures, self._by = ledger, measures, by
        self.excluded_runs = measures.excluded_runs

    def __getattr__(self, name: str) -> "pd.DataFrame":
        import pandas as pd

        if name not in TABLES:
            raise AttributeError(f"there is no table {name!r}{did_you_mean(name, TABLES)}")
        if name in COMPARISONS and (rows := self._measures.table(name, self._by)):
            return pd.DataFrame(rows)
        return self._measures.database.frame(self._measures.query(name, keys_of(name, self._by)))

    def __dir__(self) -> list[str]:
        return [*TABLES, "chart", "excluded_runs", "export"]

    def chart(self, table: str, measure: str) -> "alt.LayerChart":
        """An Altair chart of one column: bars, or lines if the metrics are `by` a period."""
        import altair as alt

        from oag_forensics.metrics.cards import Cards

        card = Cards(self._measures, self._ledger.tables.mask).of(table, measure, self._by)
        if card.chart is None:
            raise InputError(str(card.absent))
        return alt.LayerChart.from_dict(card.chart, validate=False)

    def export(self, to: StrPath) -> None:
        """Write the manager's page, an `.html` file."""
        from oag_forensics.metrics.report import write_dashboard

        ledger = self._ledger
        write_dashboard(self._measures, ledger.integrity, ledger.inputs, ledger.tables.mask, to)

    def __repr__(self) -> str:
        return metrics_text(
            self._measures, self._ledger.integrity, self._ledger.tables.mask, self._by
        )
