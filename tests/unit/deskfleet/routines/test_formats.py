import pytest

from deskfleet.routines.formats import writings


@pytest.mark.parametrize(
    ("cell", "name", "text"),
    [
        ("2026-12-03", "year first, as MM/DD/YYYY", "12/03/2026"),
        ("3.12.2026", "day first, as YYYY-MM-DD", "2026-12-03"),
        ("3.12.2026", "month first, as YYYY-MM-DD", "2026-03-12"),
        ("25/12/2026", "month first, as YYYY-MM-DD", None),
        ("Dec 3, 2026", "month named, as D Month YYYY", "3 December 2026"),
        ("1,234.5", "decimal point, as 1234,50", "1234,50"),
        ("-1.234,50 €", "decimal comma, as 1234.5", "-1234.5"),
        ("1234567", "decimal point, as 1.234,50", "1.234.567,00"),
        ("1200.00", "decimal point, as 1234.5", "1200"),
        ("0.125", "decimal point, as 1234.50", None),
        ("1" * 35 + ".5", "decimal point, as 1234.50", "1" * 35 + ".50"),
        ("scans/a.pdf", "as a file's name", "a.pdf"),
    ],
)
def test_a_format_gives_the_same_value_or_nothing(cell, name, text):
    assert writings(cell).get(name) == text
