"""Serves the console's own files. They hold no data, so they need no token."""

import re
from functools import cache
from pathlib import Path

from fastapi import APIRouter, Response

from controller.errors import NotFoundError
from controller.store.file_store import digest_of

router = APIRouter(include_in_schema=False)

_FOLDER = Path(__file__).parents[2] / "console"
_KINDS = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With these two, the browser refuses to parse any string as markup or code.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
}
_EDITION = re.compile(r"^[0-9a-f]{12}/")
_FOR_GOOD = "max-age=31536000, immutable"


@router.get("/")
async def get_page() -> Response:
    """It names its parts by their contents, so a browser can keep them and never mixes versions."""
    page = _files()["index.html"].replace(b'"console/', f'"console/{_edition()}/'.encode())
    return _serve("index.html", page, "no-cache")


@router.get("/console/{path:path}")
async def get_part(path: str) -> Response:
    name = _EDITION.sub("", path)
    if name not in _files():
        raise NotFoundError("The console has no such file.")
    # During an upgrade, the page may have come from a controller of another version.
    return _serve(name, _files()[name], _FOR_GOOD if path.startswith(_edition()) else "no-cache")


def _serve(path: str, content: bytes, caching: str) -> Response:
    headers = _HEADERS | {"cache-control": caching}
    return Response(content, headers=headers, media_type=_KINDS[Path(path).suffix])


@cache
def _files() -> dict[str, bytes]:
    """A request's path is only ever a key of this table, never a path on the disk."""
    return {
        file.relative_to(_FOLDER).as_posix(): file.read_bytes()
        for file in sorted(_FOLDER.rglob("*"))
        if file.suffix in _KINDS
    }


@cache
def _edition() -> str:
    return digest_of(repr(_files()).encode())[:12]
