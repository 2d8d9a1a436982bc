"""Vega-Lite specifications for the three kinds of chart.

They are plain dictionaries, because importing Altair takes longer than making the whole page. Each
reads the dataset `rows`, so text from the ledger is only ever data. A data point has a `label`, a
`value`, the value as `text`, a `tooltip`, and `row`, which is its position in the card.
"""

from functools import cache
from typing import Any

from oag_forensics.metrics.formatting import COUNT, Unit
from oag_forensics.rendering.html import render

ChartSpec = dict[str, Any]

# The colours are from the Okabe-Ito palette, which colour-blind readers can tell apart.
_BLUE, _ORANGE, _GREEN, _PINK = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
_BLACK, _DARK_GREY, _GREY = "#1d2530", "#56616f", "#A9B2BD"


def bar_chart(axis_title: str, unit: Unit) -> ChartSpec:
    """A point that `is_muted` is grey. One with `low` and `high` gets a line for its interval."""
    colour = {"condition": {"test": "datum.is_muted", "value": _GREY}, "value": _BLUE}
    bars = {
        "mark": {"type": "bar", "size": 13, "cornerRadiusEnd": 2},
        "encoding": {"x": _value_axis(axis_title, unit), "color": colour},
    }
    intervals = {
        "mark": {"type": "rule", "color": _BLACK, "strokeWidth": 1.5},
        "encoding": {"x": _field("low", "quantitative"), "x2": {"field": "high"}},
    }
    return _labelled_bars([bars, intervals])


def stacked_bar_chart(axis_title: str, unit: Unit, parts: list[str]) -> ChartSpec:
    """Each point is one `part` of a bar, and `order` is its position in that bar."""
    scale = {"domain": parts, "range": [_BLUE, _ORANGE, _DARK_GREY, _GREY][: len(parts)]}
    encoding = {
        "x": _value_axis(axis_title, unit),
        "color": _field("part", scale=scale),
        "order": _field("order", "quantitative"),
    }
    mark = {"type": "bar", "size": 13, "stroke": "white", "strokeWidth": 0.5}
    return _labelled_bars([{"mark": mark, "encoding": encoding}])


def line_chart(axis_title: str, unit: Unit, bucket: str, has_legend: bool) -> ChartSpec:
    """One line for each `label`, over the points' `period`."""
    time_axis = {
        "title": f"{bucket.capitalize()} in which the run started",
        "format": {"day": "%-d %b", "week": "%-d %b", "year": "%Y"}.get(bucket, "%b %Y"),
        "grid": False,
        "labelAngle": 0,
        "labelSeparation": 8,
        "tickCount": 5,
        "tickMinStep": 86_400_000,  # one day, in milliseconds
    }
    value_axis = {"title": axis_title, "format": unit.axis_format, "tickCount": 4, "domain": False}
    axes = {
        "x": _field("period", "temporal", axis=time_axis, scale={"type": "utc", "padding": 8}),
        "y": _field("value", "quantitative", axis=value_axis),
    }
    legend = {"columns": {"expr": "width < 340 ? 1 : 2"}} if has_legend else None
    series = _field("label", sort=None, legend=legend)
    colour = series | {"scale": {"range": [_BLUE, _ORANGE, _GREEN, _PINK, _DARK_GREY]}}
    lines = {
        "mark": {"type": "line", "strokeWidth": 1.75},
        "encoding": axes | {"color": colour | {"legend": None}},
    }
    points = {
        "mark": {"type": "point", "filled": True, "size": 45, "opacity": 1},
        "encoding": axes | {"color": colour, "shape": series, "tooltip": _field("tooltip")},
    }
    resolve = {"scale": {"color": "independent", "shape": "independent"}}
    return _themed(layer=[lines, points], resolve=resolve, height=190)


@cache
def chart_script() -> str:
    """JavaScript that defines `drawCharts`. It includes Vega, so no chart needs the network."""
    import vl_convert  # noqa: PLC0415 (slow to import)

    return f"{vl_convert.javascript_bundle('window.vegaEmbed = vegaEmbed;')}\n{render('draw.js')}"


def _field(name: str, kind: str = "nominal", **options: Any) -> ChartSpec:
    return {"field": name, "type": kind, **options}


def _value_axis(title: str, unit: Unit) -> ChartSpec:
    axis = {"title": title, "format": unit.axis_format, "tickCount": 4}
    if unit == COUNT:  # despite tickMinStep, Vega puts ticks at halves on a short axis
        axis |= {"tickMinStep": 1, "labelExpr": "datum.value % 1 ? '' : datum.label"}
    return _field("value", "quantitative", axis=axis | {"grid": False, "labelFlush": True})


def _labelled_bars(layers: list[Any]) -> ChartSpec:
    """Put each name and value above its bar, so that neither is clipped on a phone."""

    def text_layer(field: str, x: int | str, **style: Any) -> ChartSpec:
        return {
            "mark": {"type": "text", "dy": -15, "fontSize": 12, "color": _BLACK, **style},
            "encoding": {"x": {"value": x}, "text": _field(field)},
            "transform": [{"filter": "!datum.order"}],  # label a stacked bar only once
        }

    width_beside_value = {"expr": "width - 7 * length(datum.text) - 8"}
    names = text_layer("label", 0, align="left", limit=width_beside_value)
    values = text_layer("text", "width", align="right", fontWeight="bold")
    encoding = {"y": _field("row", "ordinal", axis=None), "tooltip": _field("tooltip")}
    return _themed(layer=[*layers, names, values], encoding=encoding, height={"step": 42})


def _themed(**spec: Any) -> ChartSpec:
    axis = {"gridColor": "#e8ebef", "domainColor": _GREY, "tickColor": _GREY}
    labels = {"labelColor": _DARK_GREY, "labelFontSize": 11, "labelOverlap": True}
    legend = {"labelFontSize": 12, "labelLimit": 150, "columnPadding": 12}
    return spec | {
        "data": {"name": "rows"},
        "width": "container",
        "autosize": {"type": "fit-x", "contains": "padding"},
        "config": {
            "font": "system-ui, 'Segoe UI', 'Liberation Sans', sans-serif",
            "background": "white",
            "view": {"stroke": None},
            "axis": {**axis, **labels, "titleColor": _DARK_GREY, "titleFontWeight": "normal"},
            "legend": {**legend, "orient": "top", "title": None},
        },
    }
