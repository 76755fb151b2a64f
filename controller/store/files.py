"""Screenshots and files, stored once by content, in a folder or in S3."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import LocalStore, S3Store

from controller.errors import NotFoundError
from controller.store.database import StoreUnavailableError


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class Files:
    def __init__(self, location: str) -> None:
        """S3 takes its endpoint, region and credentials from the `AWS_*` variables."""
        self.location = location
        self._store: LocalStore | S3Store
        if location.startswith("s3://"):
            # Pods repeat their requests, so a long wait here would only hide an outage.
            self._store = S3Store.from_url(
                location, retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=10)}
            )
        else:
            self._store = LocalStore(Path(location), mkdir=True)

    async def put(self, digest: str, content: bytes) -> None:
        """Writes even if the file is there: retention spares what was written lately."""
        with _reaching_store():
            await self._store.put_async(_path(digest), content, use_multipart=False)

    async def get(self, digest: str) -> bytes:
        with _reaching_store():
            try:
                found = await self._store.get_async(_path(digest))
            except FileNotFoundError:
                raise NotFoundError("That file is no longer stored.") from None
            return bytes(await found.bytes_async())

    async def delete_if_older(self, digest: str, moment: float) -> None:
        with _reaching_store(), suppress(FileNotFoundError):
            found = await self._store.head_async(_path(digest))
            if found["last_modified"].timestamp() < moment:
                await self._store.delete_async(_path(digest))


def _path(digest: str) -> str:
    return f"{digest[:2]}/{digest}"


@contextmanager
def _reaching_store() -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise StoreUnavailableError(f"The file store cannot be used: {cause}") from error
