"""What a backup says of itself."""

import hashlib
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel

MANIFEST = "backup.json"
FILES = "files"


class Manifest(BaseModel):
    deskfleet: str
    made_at: datetime
    """Just before the snapshot: whatever was stored earlier is in it."""
    database_sha256: str
    with_files: bool


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
