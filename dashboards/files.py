"""What is generated, and where it goes."""

import json
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from dashboards import boards

HERE = Path(__file__).parent
RULES = HERE / "prometheus/rules.yaml"
# Helm reads nothing outside a chart, and warns of a link on every command.
IN_CHART = HERE.parent / "charts/deskfleet/files/monitoring"


def generated() -> dict[Path, str]:
    files = {IN_CHART / RULES.name: RULES.read_text(encoding="utf-8")}
    for build in (boards.overview, boards.cost, boards.latency, boards.capacity):
        text = json.dumps(build(), cls=JSONEncoder, indent=2, sort_keys=True) + "\n"
        for folder in (HERE / "grafana", IN_CHART):
            files[folder / f"{build.__name__}.json"] = text
    return files
