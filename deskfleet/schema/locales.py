"""A task's `locale`: a language and a country, which decide how dates and numbers are written."""

import re
from functools import cache
from locale import locale_alias
from typing import Annotated

from pydantic import AfterValidator, Field

_NAME = re.compile(r"([a-z]{2,3})_([A-Z]{2})\b")
# Python's table has these too, which no system has.
_OBSOLETE = (
    "ar-AA ee-EE en-BE en-DL en-EN en-ZS eo-EO eo-US eo-XX iw-IL no-NO ny-NO pap-AN pd-DE pd-US "
    "ph-PH pp-AN sd-PK sh-HR sl-CS sr-CS"
)


def _tag(posix_name: str) -> str | None:
    found = _NAME.match(posix_name)
    return f"{found[1]}-{found[2]}" if found else None


@cache
def _locales() -> frozenset[str]:
    """Python's table of aliases leads to the names that the C library has."""
    return frozenset(filter(None, map(_tag, locale_alias.values()))).difference(_OBSOLETE.split())


def _known_locale(name: str) -> str:
    if name in _locales():
        return name
    words = re.split(r"[-_]", name.strip().lower().partition(".")[0])
    spellings = (f"{words[0]}_{words[-1]}", words[0])
    tags = (_tag(locale_alias.get(each, "")) for each in spellings)
    meant = next((tag for tag in tags if tag in _locales()), None)
    advice = f"Did you mean {meant}?" if meant else "Write one such as de-DE or en-AU."
    raise ValueError(f"{name!r} is not a known language and country. {advice}")


Locale = Annotated[str, Field(max_length=100), AfterValidator(_known_locale)]
