"""Rules for the names in the source."""

import ast
from collections import defaultdict

from deskfleet import standin
from tests.support.manual import REPOSITORY

CLASSES = [
    (path.relative_to(REPOSITORY), node)
    for package in ("deskfleet", "controller", "agent_pod")
    for path in sorted((REPOSITORY / package).rglob("*.py"))
    for node in ast.parse(path.read_text()).body
    if isinstance(node, ast.ClassDef)
]


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for path, node in CLASSES:
        # Users' programs have the stand-in's names, and a private name stays in its module.
        is_the_stand_ins = path.parts[1] == "standin" and node.name in standin.__all__
        if not is_the_stand_ins and not node.name.startswith("_"):
            homes[node.name].append(str(path))
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}


def test_every_error_has_the_one_root():
    bases = {node.name: [ast.unparse(base) for base in node.bases] for _, node in CLASSES}

    def is_rooted(name):
        return name == "DeskfleetError" or any(map(is_rooted, bases.get(name, ())))

    errors = [
        name for name in bases if any(b.endswith(("Error", "Exception")) for b in bases[name])
    ]
    assert len(errors) > 20
    assert [name for name in errors if not is_rooted(name)] == []
