"""The first promise: a program that follows the user docs of a release keeps working."""

import pytest

from tests.support.public_surface import KEPT, read_kept, read_product


@pytest.fixture(scope="module")
def product():
    return read_product()


def listing(entries):
    return "".join(f"\n    {entry}" for entry in sorted(entries)) + "\n"


def test_nothing_that_programs_depend_on_has_gone(product):
    if gone := set(read_kept()) - product:
        pytest.fail(
            f"These are promised to users, and the product lacks them:{listing(gone)}"
            "Put them back. If one must go, give its upgrade step in CHANGELOG.md, "
            f"and delete its line from {KEPT.name}.",
            pytrace=False,
        )


def test_the_list_has_everything_that_programs_can_depend_on(product):
    if new := product - set(read_kept()):
        pytest.fail(
            f"The product has these, and {KEPT.name} lacks them:{listing(new)}"
            "If they are meant to be public, describe them in docs/reference/, and run "
            "`python -m tests.support.public_surface`. A new required flag, field or argument "
            "breaks existing programs, so it also needs an upgrade step in CHANGELOG.md.",
            pytrace=False,
        )


def test_the_list_is_sorted_and_has_no_entry_twice():
    assert read_kept() == sorted(set(read_kept()))
