"""The three shapes of chart. Each reads the dataset `rows`, so a shape is built only once.

A row has `label`, `value`, `text` (the value in words) and `tooltip`. Ledger text is only data.
"""

from functools import cache
from typing import Any

import altair as alt

BLUE, GREY, ORANGE = "#0072B2", "#A9B2BD", "#D55E00"
SERIES = [BLUE, ORANGE, "#009E73", "#CC79A7", "#56616F"]  # Okabe and Ito's, with shapes as well
INK, QUIET = "#1d2530", "#56616f"
_ROWS = alt.NamedData(name="rows")
_TOOLTIP = alt.Tooltip("tooltip:N")
_ROW_HEIGHT, _BAR, _LABEL_OFFSET = 42, 13, -15


def _finished(chart: Any) -> dict[str, Any]:
    axis = {
        "labelColor": QUIET,
        "titleColor": QUIET,
        "titleFontWeight": "normal",
        "labelFontSize": 11,
    }
    spec: dict[str, Any] = (
        chart.properties(
            width="container", autosize=alt.AutoSizeParams(type="fit-x", contains="padding")
        )
        .configure(font="system-ui, 'Segoe UI', 'Liberation Sans', sans-serif", background="white")
        .configure_view(stroke=None)
        .configure_axis(
            gridColor="#e8ebef", domainColor=GREY, tickColor=GREY, labelOverlap=True, **axis
        )
        .configure_legend(
            orient="top", title=None, labelFontSize=12, labelLimit=150, columnPadding=12
        )
        .to_dict(validate=False)
    )
    return spec


def _labelled_rows(marks: list[Any]) -> Any:
    """Names stand above their bars, so that none is clipped on a phone."""
    names = alt.Chart().transform_filter("datum.is_first")
    style: dict[str, Any] = {"dy": _LABEL_OFFSET, "fontSize": 12, "color": INK}
    room = alt.ExprRef(expr="width - 7 * length(datum.text) - 8")
    layers = [
        *marks,
        names.mark_text(align="left", limit=room, **style).encode(x=alt.value(0), text="label:N"),
        names.mark_text(align="right", fontWeight="bold", **style).encode(
            x=alt.value("width"), text="text:N"
        ),
    ]
    return (
        alt.layer(*layers, data=_ROWS)
        .encode(y=alt.Y("place:O", axis=None), tooltip=_TOOLTIP)
        .properties(height=alt.Step(_ROW_HEIGHT))
    )


def _value_axis(title: str, number_format: str) -> alt.Axis:
    whole: dict[str, Any] = {}
    if number_format == ",d":  # Vega still puts ticks at halves on a short axis
        whole = {"tickMinStep": 1, "labelExpr": "datum.value % 1 ? '' : datum.label"}
    return alt.Axis(
        title=title, format=number_format, tickCount=4, grid=False, labelFlush=True, **whole
    )


@cache
def bars(title: str, number_format: str) -> dict[str, Any]:
    """With a line for the interval, where a row has `low` and `high`."""
    colour = alt.when("datum.is_muted").then(alt.value(GREY)).otherwise(alt.value(BLUE))
    value = alt.X("value:Q", axis=_value_axis(title, number_format))
    bar = alt.Chart().mark_bar(size=_BAR, cornerRadiusEnd=2).encode(x=value, color=colour)
    interval = alt.Chart().mark_rule(color=INK, strokeWidth=1.5).encode(x="low:Q", x2="high:Q")
    return _finished(_labelled_rows([bar, interval]))


@cache
def stacks(title: str, number_format: str, parts: tuple[str, ...]) -> dict[str, Any]:
    scale = alt.Scale(domain=list(parts), range=[BLUE, ORANGE, "#56616F", GREY][: len(parts)])
    bar = alt.Chart().mark_bar(size=_BAR, stroke="white", strokeWidth=0.5)
    value = alt.X("value:Q", axis=_value_axis(title, number_format))
    return _finished(
        _labelled_rows(
            [bar.encode(x=value, color=alt.Color("part:N", scale=scale), order="order:Q")]
        )
    )


@cache
def lines(title: str, number_format: str, bucket: str, has_legend: bool) -> dict[str, Any]:
    dates = {"day": "%-d %b", "week": "%-d %b", "year": "%Y"}.get(bucket, "%b %Y")
    ticks: dict[str, Any] = {
        "labelSeparation": 8,
        "grid": False,
        "format": dates,
        "labelAngle": 0,
    }
    legend = alt.Legend(columns=alt.ExprRef(expr="width < 340 ? 1 : 2")) if has_legend else None
    chart = alt.Chart(_ROWS).encode(
        x=alt.X(
            "period:T",
            scale=alt.Scale(type="utc", padding=8),
            axis=alt.Axis(
                title=f"Runs by {bucket} of start", tickCount=5, tickMinStep=86_400_000, **ticks
            ),
        ),
        y=alt.Y(
            "value:Q", axis=alt.Axis(title=title, format=number_format, tickCount=4, domain=False)
        ),
    )
    colour = alt.Color("label:N", sort=None).scale(range=SERIES)
    points = chart.mark_point(filled=True, size=45, opacity=1).encode(
        color=colour.legend(legend),
        shape=alt.Shape("label:N", legend=legend, sort=None),
        tooltip=_TOOLTIP,
    )
    line = chart.mark_line(strokeWidth=1.75).encode(color=colour.legend(None))
    layers = alt.layer(line, points).resolve_scale(color="independent", shape="independent")
    return _finished(layers.properties(height=190))


@cache
def vega_bundle() -> str:
    """Vega, Vega-Lite and vega-embed as one script, so that no chart needs the network."""
    import vl_convert

    bundle: str = vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;")
    return bundle
