import json
import re
from enum import Enum
from itertools import combinations
from types import UnionType
from typing import Literal, Union, get_args, get_origin, get_type_hints

import pytest
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models import units
from grafana_foundation_sdk.models.dashboard import Dashboard

from dashboards.files import HERE, IN_CHART, generated

FILES = sorted((HERE / "grafana").glob("*.json"))
each_board = pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)


def test_the_generated_files_are_current():
    stored = {path: path.read_text() for path in [*FILES, *IN_CHART.iterdir()]}
    assert stored == generated(), "run python -m dashboards"


def fits(value, kind):
    """Whether a decoded value has the type that Grafana's schema gives it, all the way down."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return any(fits(value, part) for part in parts)
    if origin is Literal:
        return value in parts
    if origin is list:
        return isinstance(value, list) and all(fits(item, parts[0]) for item in value)
    if origin is dict:
        return isinstance(value, dict)
    if issubclass(kind, Enum):
        return value in [member.value for member in kind]
    if not isinstance(value, (int | float) if kind is float else kind):
        return False
    fields = get_type_hints(type(value)) if hasattr(value, "to_json") else {}
    return all(fits(getattr(value, name), field) for name, field in fields.items())


def follows_the_schema(board):
    """The SDK's models are generated from Grafana's schema. Decoding drops any unknown key."""
    register_default_plugins()
    decoded = Dashboard.from_json(board)
    return fits(decoded, Dashboard) and json.loads(json.dumps(decoded, cls=JSONEncoder)) == board


@each_board
def test_a_dashboard_follows_grafanas_schema(path):
    assert follows_the_schema(json.loads(path.read_text()))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ('"legendFormat"', '"legend_format"'),
        ('"graphMode": "none"', '"graphMode": "off"'),
        ('"fillOpacity": 40', '"fillOpacity": "40"'),
        ('"instant": true', '"instant": "yes"'),
    ],
)
def test_the_schema_refuses_a_slip(right, wrong):
    text = (HERE / "grafana/overview.json").read_text()
    assert not follows_the_schema(json.loads(text.replace(right, wrong)))


@each_board
def test_panels_are_explained_fill_their_rows_and_do_not_overlap(path):
    panels = json.loads(path.read_text())["panels"]
    for panel in panels:
        assert panel["description"]
        assert panel["fieldConfig"]["defaults"]["unit"] in vars(units).values()
    places = [panel["gridPos"] for panel in panels]
    cells = [
        {(p["x"] + x, p["y"] + y) for x in range(p["w"]) for y in range(p["h"])} for p in places
    ]
    assert not any(one & other for one, other in combinations(cells, 2))
    height = max(p["y"] + p["h"] for p in places)
    assert set().union(*cells) == {(x, y) for x in range(24) for y in range(height)}
    assert len({panel["id"] for panel in panels}) == len(panels)


@each_board
def test_every_variable_is_defined(path):
    text = path.read_text()
    defined = {each["name"] for each in json.loads(text)["templating"]["list"]}
    assert set(re.findall(r"\$([a-z]\w*)", text)) == defined
