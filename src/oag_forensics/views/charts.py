"""The three shapes of chart, in Vega-Lite. Each reads the dataset `rows`, so it is built once.

A row has `label`, `value`, `text` (the value in words) and `tooltip`. Ledger text is only data.
The shapes are plain data because importing Altair takes seconds wherever JupyterLab is installed.
"""

from functools import cache
from typing import Any

Spec = dict[str, Any]

BLUE, GREY, ORANGE = "#0072B2", "#A9B2BD", "#D55E00"
SERIES = [BLUE, ORANGE, "#009E73", "#CC79A7", "#56616F"]  # Okabe and Ito's, with shapes as well
INK, QUIET = "#1d2530", "#56616f"
_ROW_HEIGHT, _BAR, _LABEL_OFFSET = 42, 13, -15
_TOOLTIP = {"field": "tooltip", "type": "nominal"}
_FRAME = {
    "$schema": "https://vega.github.io/schema/vega-lite/v6.json",
    "data": {"name": "rows"},
    "width": "container",
    "autosize": {"type": "fit-x", "contains": "padding"},
    "config": {
        "font": "system-ui, 'Segoe UI', 'Liberation Sans', sans-serif",
        "background": "white",
        "view": {"stroke": None},
        "axis": {
            "gridColor": "#e8ebef",
            "domainColor": GREY,
            "tickColor": GREY,
            "labelColor": QUIET,
            "labelFontSize": 11,
            "labelOverlap": True,
            "titleColor": QUIET,
            "titleFontWeight": "normal",
        },
        "legend": {
            "orient": "top",
            "title": None,
            "labelFontSize": 12,
            "labelLimit": 150,
            "columnPadding": 12,
        },
    },
}


def _field(name: str, kind: str, **options: object) -> Spec:
    return {"field": name, "type": kind, **options}


def _layer(mark: Spec, **encoding: Spec) -> Spec:
    return {"mark": mark, "encoding": encoding}


def _labelled_rows(*marks: Spec) -> Spec:
    """Names stand above their bars, so that none is clipped on a phone."""
    style = {"type": "text", "dy": _LABEL_OFFSET, "fontSize": 12, "color": INK}
    left = style | {"align": "left", "limit": {"expr": "width - 7 * length(datum.text) - 8"}}
    right = style | {"align": "right", "fontWeight": "bold"}
    texts = (
        _layer(left, x={"value": 0}, text=_field("label", "nominal")),
        _layer(right, x={"value": "width"}, text=_field("text", "nominal")),
    )
    once_a_row = {"transform": [{"filter": "datum.is_first"}]}
    return _FRAME | {
        "layer": [*marks, *(text | once_a_row for text in texts)],
        "encoding": {"y": _field("place", "ordinal", axis=None), "tooltip": _TOOLTIP},
        "height": {"step": _ROW_HEIGHT},
    }


def _bar_length(title: str, number_format: str) -> Spec:
    axis = {"title": title, "format": number_format, "tickCount": 4, "grid": False}
    if number_format == ",d":  # Vega still puts ticks at halves on a short axis
        axis |= {"tickMinStep": 1, "labelExpr": "datum.value % 1 ? '' : datum.label"}
    return _field("value", "quantitative", axis=axis | {"labelFlush": True})


@cache
def bars(title: str, number_format: str) -> Spec:
    """With a line for the interval, where a row has `low` and `high`."""
    bar = _layer(
        {"type": "bar", "size": _BAR, "cornerRadiusEnd": 2},
        x=_bar_length(title, number_format),
        color={"condition": [{"test": "datum.is_muted", "value": GREY}], "value": BLUE},
    )
    interval = _layer(
        {"type": "rule", "color": INK, "strokeWidth": 1.5},
        x=_field("low", "quantitative"),
        x2={"field": "high"},
    )
    return _labelled_rows(bar, interval)


@cache
def stacks(title: str, number_format: str, parts: tuple[str, ...]) -> Spec:
    scale = {"domain": list(parts), "range": [BLUE, ORANGE, "#56616F", GREY][: len(parts)]}
    bar = _layer(
        {"type": "bar", "size": _BAR, "stroke": "white", "strokeWidth": 0.5},
        x=_bar_length(title, number_format),
        color=_field("part", "nominal", scale=scale),
        order=_field("order", "quantitative"),
    )
    return _labelled_rows(bar)


@cache
def lines(title: str, number_format: str, bucket: str, has_legend: bool) -> Spec:
    dates = {
        "title": f"Runs by {bucket} of start",
        "format": {"day": "%-d %b", "week": "%-d %b", "year": "%Y"}.get(bucket, "%b %Y"),
        "tickCount": 5,
        "tickMinStep": 86_400_000,
        "labelSeparation": 8,
        "labelAngle": 0,
        "grid": False,
    }
    values = {"title": title, "format": number_format, "tickCount": 4, "domain": False}
    position = {
        "x": _field("period", "temporal", scale={"type": "utc", "padding": 8}, axis=dates),
        "y": _field("value", "quantitative", axis=values),
    }
    legend = {"columns": {"expr": "width < 340 ? 1 : 2"}} if has_legend else None
    series = _field("label", "nominal", sort=None, legend=legend)
    colour = series | {"scale": {"range": SERIES}}
    line = _layer(
        {"type": "line", "strokeWidth": 1.75}, color=colour | {"legend": None}, **position
    )
    points = _layer(
        {"type": "point", "filled": True, "size": 45, "opacity": 1},
        color=colour,
        shape=series,
        tooltip=_TOOLTIP,
        **position,
    )
    return _FRAME | {
        "layer": [line, points],
        "resolve": {"scale": {"color": "independent", "shape": "independent"}},
        "height": 190,
    }


@cache
def vega_bundle() -> str:
    """Vega, Vega-Lite and vega-embed as one script, so that no chart needs the network."""
    import vl_convert

    bundle: str = vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;")
    return bundle
