"""A suggested command can be pasted, whatever its names are."""

import pytest

from deskfleet.cli.output.command_lines import command_line


@pytest.mark.parametrize(
    ("names", "flags", "line"),
    [
        (["b", "1"], "", "deskfleet show b 1"),
        (["my rows", "1"], " --data-dir d", "deskfleet show 'my rows' 1 --data-dir d"),
        (["b", "-1"], "", "deskfleet show -- b -1"),
        (["-b", "1"], " --data-dir d", "deskfleet show --data-dir d -- -b 1"),
    ],
)
def test_names_are_quoted_and_never_taken_for_flags(names, flags, line):
    assert command_line("show", names, flags) == line
