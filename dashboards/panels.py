"""The few kinds of panel that the dashboards are made of, and their layout."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypeVar

from grafana_foundation_sdk.builders import bargauge, common, dashboard, stat, timeseries
from grafana_foundation_sdk.builders.prometheus import Dataquery
from grafana_foundation_sdk.models import common as choices
from grafana_foundation_sdk.models import dashboard as model

from controller.metrics.catalogue import STEPS

Panel = stat.Panel | timeseries.Panel | bargauge.Panel
P = TypeVar("P", stat.Panel, timeseries.Panel, bargauge.Panel)
Unit = Literal["short", "s", "percentunit", "currencyUSD", "bool_yes_no"]
Queries = Mapping[str, str]
"""By legend."""
Colours = Sequence[tuple[float | None, str]]
"""Each colour with the value from which it applies. The first has None."""

_SOURCE = model.DataSourceRef("prometheus", "$datasource")
_TAG = "deskfleet"
_COLUMNS = 24
_PLAIN: Colours = ((None, "text"),)


def figure(title: str, about: str, unit: Unit, query: str, colours: Colours = _PLAIN) -> stat.Panel:
    return (
        _filled(stat.Panel(), title, about, unit, {title: query}, colours)
        .graph_mode(choices.BigValueGraphMode.NONE)
        .reduce_options(_last_value())
        .no_value("none")
    )


def word(title: str, about: str, label: str, query: str) -> stat.Panel:
    """Shows a label of the query's result."""
    return (
        _filled(stat.Panel(), title, about, "short", {"{{" + label + "}}": query}, _PLAIN)
        .graph_mode(choices.BigValueGraphMode.NONE)
        .text_mode(choices.BigValueTextMode.NAME)
        .reduce_options(_last_value())
    )


def bars(title: str, about: str, unit: Unit, label: str, query: str) -> bargauge.Panel:
    """One for each value of `label`."""
    return (
        _filled(
            bargauge.Panel(), title, about, unit, {"{{" + label + "}}": query}, ((None, "blue"),)
        )
        .orientation(choices.VizOrientation.HORIZONTAL)
        .display_mode(choices.BarGaugeDisplayMode.BASIC)
        .reduce_options(_last_value())
        # Without it, a bar that is alone has no name.
        .display_name("${__field.labels." + label + "}")
        .no_value("none")
    )


def graph(
    title: str, about: str, unit: Unit, queries: Queries, *, stacked: bool = False
) -> timeseries.Panel:
    legend = (
        common.VizLegendOptions()
        .show_legend(True)
        .display_mode(choices.LegendDisplayMode.LIST)
        .placement(choices.LegendPlacement.BOTTOM)
    )
    tooltip = (
        common.VizTooltipOptions()
        .mode(choices.TooltipDisplayMode.MULTI)
        .sort(choices.SortOrder.DESCENDING)
    )
    stacking = choices.StackingMode.NORMAL if stacked else choices.StackingMode.NONE
    return (
        _filled(timeseries.Panel(), title, about, unit, queries, _PLAIN)
        .color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.PALETTE_CLASSIC))
        .stacking(common.StackingConfig().mode(stacking))
        .fill_opacity(40 if stacked else 0)
        .legend(legend)
        .tooltip(tooltip)
    )


def board(
    uid: str, title: str, *rows: Sequence[Panel], variables: Sequence[dashboard.QueryVariable] = ()
) -> model.Dashboard:
    """The panels of a row share its width."""
    others = (
        dashboard.DashboardLink("Dashboards")
        .type(model.DashboardLinkType.DASHBOARDS)
        .tags([_TAG])
        .include_vars(True)
        .keep_time(True)
    )
    source = dashboard.DatasourceVariable("datasource").id("datasource")
    built = (
        dashboard.Dashboard(f"deskfleet / {title}")
        .uid(f"deskfleet-{uid}")
        .tags([_TAG])
        .time("now-6h", "now")
        .refresh("1m")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others)
        .with_variable(source.label("Data source").type("prometheus"))
    )
    for each in (
        variable("namespace", "Namespace", f"label_values({STEPS.name}, namespace)"),
        variable("job", "Fleet", f'label_values({STEPS.name}{{namespace="$namespace"}}, job)'),
        *variables,
    ):
        built.with_variable(each)
    top, number = 0, 0
    for row in rows:
        width, height = _COLUMNS // len(row), 4 if isinstance(row[0], stat.Panel) else 8
        for place, panel in enumerate(row):
            number += 1
            position = model.GridPos(h=height, w=width, x=place * width, y=top)
            built.with_panel(panel.id(number).grid_pos(position))
        top += height
    return built.build()


def variable(name: str, label: str, query: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .id(name)
        .label(label)
        .datasource(_SOURCE)
        .query(query)
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
    )


def _filled(panel: P, title: str, about: str, unit: Unit, queries: Queries, colours: Colours) -> P:
    steps = [model.Threshold(value, colour) for value, colour in colours]
    panel.title(title).description(about).datasource(_SOURCE).unit(unit).min(0)
    # Rates then span a few minutes, which is about as long as a task.
    panel.interval("1m")
    panel.thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
    for letter, (legend, query) in zip("ABCDEFGH", queries.items(), strict=False):
        target = Dataquery().ref_id(letter).datasource(_SOURCE).expr(query).legend_format(legend)
        panel.with_target(
            target.range() if isinstance(panel, timeseries.Panel) else target.instant()
        )
    return panel


def _last_value() -> common.ReduceDataOptions:
    return common.ReduceDataOptions().calcs(["lastNotNull"])
