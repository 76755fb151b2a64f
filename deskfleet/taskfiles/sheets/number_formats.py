"""Words a workbook's number as a person would enter it, and tells if its format rounds it.

`xlfmt` applies Excel's formats. A code, such as a phone number, is entered as it is shown. An
amount is entered plainly, so its format is applied without currency sign, brackets or other text.
"""

import re
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple
from unicodedata import category

from xlfmt import format_value

_TOKEN = re.compile(r'"[^"]*"?|[\\_*].|\[[^\]]*\]|general|e[+-]|.', re.IGNORECASE | re.DOTALL)
_FIGURES = frozenset([*"0123456789#?.,%/", "E+", "E-", "e+", "e-"])
_SIGN_OF_AN_AMOUNT = re.compile(r"[.,%]|[Ee][+-]|\?/")
_GROUPED_BY_HAND = re.compile(r"#[\s,.'\u2019]##0")
_FIXED_DECIMALS = re.compile(r"([#,]*0(?:\.(?P<zeros>0{1,9}))?)(?:;\1(?:;[^\[]*)?)?")
_UNIT = re.compile(r"(?<=\d)\s+[^\W\d]\D*$")
# xlfmt takes even a quoted slash for a fraction's, so this stands in for it.
_SLASH = "\ue000"
# The error of float arithmetic fills the digits, and is tiny.
_NOISY_DIGITS = 12
_NOISE = Decimal("1e-8")


class _Format(NamedTuple):
    figures: str
    """Only what decides the digits."""
    dressed: str
    """With its text, and without padding, colour or locale."""
    is_code: bool
    decimals: int | None
    """If it does no more than fix their number, as most formats do."""


def number_text(number: Decimal, code: str) -> tuple[str, str | None]:
    """With all its digits; and as it is shown, if that is another number."""
    form = _parse(code)
    if number and form.decimals is not None and number == round(number, form.decimals):
        # Far quicker than applying the format.
        return f"{number:.{form.decimals}f}", None
    figures = _apply(number, form.figures)
    if not number and not any(map(str.isdigit, figures)):
        # Accountants show zero as a dash.
        figures = _apply(number, form.figures.partition(";")[0])
    is_percent = "%" in figures
    exact = (number * 100).normalize() if is_percent else number
    shown = _value(figures.strip(" -%").replace(",", ""))
    if shown is None:
        # As in General, which rounds only to fit the column.
        tidy = round(exact, 4)
        shown = tidy if tidy and _is_noise(exact, tidy) else exact
    shown = shown.copy_sign(exact)

    dressed = _apply(shown / 100 if is_percent else shown, form.dressed) if form.dressed else ""
    # `0\%` adds the sign, and does not multiply.
    suffix = "%" if is_percent or dressed.endswith("%") else ""
    text = _plain(shown, figures) + suffix
    if form.is_code and number >= 0 and shown == int(shown) and any(map(str.isalnum, dressed)):
        if (digits := re.sub(r"\D", "", dressed)) and not _within(str(int(shown)), digits):
            raise ValueError(f"{code} changes the digits of {number}")
        # Under `###-####`, 501 shows as -501.
        text = _UNIT.sub("", dressed).lstrip("-")
    if shown == exact or _is_noise(exact, shown):
        return text, None
    return _plain(exact, figures) + suffix, text


def _apply(number: Decimal, code: str) -> str:
    return " ".join(format_value(number, code).replace(_SLASH, "/").split()) if code else ""


def _within(digits: str, longer: str) -> bool:
    """A format may put digits of its own between those of the number."""
    rest = iter(longer)
    return all(digit in rest for digit in digits.lstrip("0"))


def _value(figures: str) -> Decimal | None:
    if not any(map(str.isdigit, figures)):
        return None
    if "/" not in figures:
        return Decimal(figures.replace(" ", ""))
    return Decimal(f"{float(sum(map(Fraction, figures.split()))):.15g}")


def _is_noise(exact: Decimal, shown: Decimal) -> bool:
    most = max(_NOISE, min(abs(exact) * Decimal("1e-13"), Decimal("1e-4")))
    return len(exact.as_tuple().digits) >= _NOISY_DIGITS and abs(exact - shown) < most


def _plain(number: Decimal, figures: str) -> str:
    """With the zeros that the format puts before and after it."""
    whole, _, fraction = f"{abs(number).normalize():f}".partition(".")
    if padded := re.fullmatch(r"-?(\d*)\.?(\d*) ?%?", figures.replace(",", "")):
        whole = whole.zfill(len(padded[1]) if padded[1].startswith("0") else 0)
        fraction = fraction.ljust(len(padded[2]), "0")
    return "-" * (number < 0) + whole + f".{fraction}" * bool(fraction)


@lru_cache(maxsize=256)
def _parse(code: str) -> _Format:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    numeric = [tokens for tokens in sections[:3] if "@" not in tokens]
    figures = ";".join(map(_figures, numeric))
    dressed = ";".join("".join(map(_dressed, tokens)) for tokens in numeric)
    text = re.sub(r'["\\]', "", dressed)
    is_amount = (
        _SIGN_OF_AN_AMOUNT.search(re.sub(r"\[.*?\]", "", figures))
        or _GROUPED_BY_HAND.search(text)
        or re.search(r"\[\$[^-\]]", code)
        or any(category(mark) == "Sc" for mark in text)
    )
    has_text = re.search(r"[^0#?;]", re.sub(r"\[.*?\]", "", text).strip())
    is_code = bool(has_text) and not is_amount
    is_needed = is_code or text.count("%") > figures.count("%")
    fixed = None if is_needed else _FIXED_DECIMALS.fullmatch(figures)
    decimals = len(fixed["zeros"] or "") if fixed else None
    return _Format(figures, dressed if is_needed else "", is_code, decimals)


def _figures(section: list[str]) -> str:
    conditions = "".join(token for token in section if re.match(r"\[[<>=]", token))
    is_fraction = re.search(r"\?/|#/#", "".join(t for t in section if len(t) == 1))
    marks = "".join(
        " " if token in (" ", "\\ ", '" "') else token
        for token in section
        if token in _FIGURES or (is_fraction and token in (" ", "\\ ", '" "'))
    )
    if not is_fraction:
        # Under `#,###`, 0.4 would show as nothing at all.
        marks = re.sub(r"^([^.]*)#(?=,*$|\.)", r"\g<1>0", re.sub(r"[1-9/]", "", marks))
    if not re.search(r"[0#?]", marks):
        return conditions + '""'
    # Each comma at the end divides by 1,000, which an exponent undoes.
    scale = len(marks) - len(marks.rstrip(","))
    return conditions + marks + f'"E{3 * scale}"' * bool(scale)


def _dressed(token: str) -> str:
    if token[0] in "_*" or (token[0] == "[" and token[1:2] not in "<>="):
        return ""
    return "0" if token.lower() == "general" else token.replace("/", _SLASH)
