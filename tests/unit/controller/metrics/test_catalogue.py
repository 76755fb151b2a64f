import re

import pytest
from pydantic import ValidationError

from controller.config.settings import Settings
from controller.metrics import catalogue
from tests.support.manual import REPOSITORY, page


def test_the_manual_lists_every_metric_once_with_its_type_and_labels():
    rows = re.findall(
        r"^\| `(deskfleet_\w+)` \| (\w+) \|(.*?)\|", page("reference/metrics.md"), re.MULTILINE
    )
    listed = [(name, kind, tuple(re.findall(r"`(\w+)`", labels))) for name, kind, labels in rows]
    assert listed == [(metric.name, metric.kind, metric.labels) for metric in catalogue.ALL]


@pytest.mark.parametrize("name", ["reference/metrics.md", "how-to/runbook.md"])
def test_the_manual_names_no_other_metric(name):
    assert set(re.findall(r"deskfleet_\w+", page(name))) <= {m.name for m in catalogue.ALL}


def test_the_manual_lists_every_cause_and_error():
    words = {part for name in catalogue.ERROR_NAMES for part in name.split(".")}
    assert words | set(catalogue.WAIT_CAUSES) <= set(
        re.findall(r"`(\w+)`", page("reference/metrics.md"))
    )


def test_whatever_the_controller_counts_is_in_the_catalogue():
    source = "".join(path.read_text() for path in (REPOSITORY / "controller").rglob("*.py"))
    keys = set(re.findall(r'tx\.count\(\s*"(\w+)"', source))
    errors = set(re.findall(r'recording\.error\(tx, "([\w.]+)"', source))
    assert keys and keys <= {metric.key for metric in catalogue.ALL}
    assert errors and errors <= set(catalogue.ERROR_NAMES)


@pytest.mark.parametrize(
    ("names", "complaint"),
    [("a,b,c,d,e", "4 labels at most"), ("cost-centre,cost_centre", "as label_cost_centre")],
)
def test_cost_labels_that_cannot_be_exported_are_refused(names, complaint):
    with pytest.raises(ValidationError, match=complaint):
        Settings(cost_labels=names)
