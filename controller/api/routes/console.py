"""Serves the console's own files. They hold no data, so they need no token."""

from functools import cache
from pathlib import Path

from fastapi import APIRouter, Request, Response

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
    # Asked for again each time, so that an upgrade never meets a module of the last version.
    "cache-control": "no-cache",
}


@router.get("/")
async def get_page(request: Request) -> Response:
    return _serve("index.html", request)


@router.get("/console/{path:path}")
async def get_part(path: str, request: Request) -> Response:
    return _serve(path, request)


def _serve(path: str, request: Request) -> Response:
    if path not in _files():
        raise NotFoundError("The console has no such file.")
    content, tag = _files()[path]
    headers = _HEADERS | {"etag": tag}
    if request.headers.get("if-none-match") == tag:
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers, media_type=_KINDS[Path(path).suffix])


@cache
def _files() -> dict[str, tuple[bytes, str]]:
    """A request's path is only ever a key of this table, never a path on the disk."""
    found = {
        file.relative_to(_FOLDER).as_posix(): file.read_bytes()
        for file in _FOLDER.rglob("*")
        if file.suffix in _KINDS
    }
    return {path: (content, f'"{digest_of(content)[:32]}"') for path, content in found.items()}
