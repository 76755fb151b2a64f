"""Screenshots and files, stored once by content, in a folder or in S3."""

import asyncio
import hashlib
import os
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from functools import cached_property
from pathlib import Path

from obstore.store import LocalStore, MemoryStore, S3Store

from controller.errors import ConflictError, FileRefusedError, NotFoundError, StoreUnavailableError
from controller.store import file_permissions
from controller.store.file_store_errors import explain
from deskfleet.private_files import make_folder, open_file

LONGEST_REQUEST_S = 60
_LONGEST_PROBE_S = 15
_PART_BYTES = 512 * 1024
_PROBE_BYTES = 64 * 1024


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class FileStore:
    def __init__(self, location: str, *, read_only: bool = False) -> None:
        """S3 takes its endpoint, region and credentials from the `AWS_*` variables."""
        self.location = location
        self.folder = None if location.startswith("s3://") else Path(location)
        self.read_only = read_only
        # One name, so that a store which refuses deletes is left with one probe and not many.
        self._probe_name = f"probe-{secrets.token_hex(8)}"
        # If it cannot be opened yet, each request tries again and says why.
        with suppress(Exception):
            _ = self._store

    @cached_property
    def _store(self) -> LocalStore | MemoryStore | S3Store:
        if self.folder is None:
            return S3Store.from_url(
                self.location,
                # Not every server that speaks S3 has the request that deletes many objects.
                disable_bulk_delete=True,
                # Pods repeat their requests, so a long wait here would only hide an outage.
                retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=10)},
            )
        if self.read_only and not self.folder.exists():
            return MemoryStore()
        # Only this once: a folder that goes later may be a volume, with every file on it.
        make_folder(self.folder)
        return LocalStore(self.folder)

    async def put(self, digest: str, content: bytes) -> None:
        await self._put(path_of(digest), content)

    async def get(self, digest: str) -> bytes:
        return await self._get(path_of(digest))

    async def first_part(self, digest: str) -> tuple[int, bytes]:
        """The file's size, and its start. Most screenshots are a single part."""
        async with self._trying_to("read"):
            # A range of an empty file is an error, so the size has to be known first.
            found = await self._store.get_async(path_of(digest))
            if (size := found.meta["size"]) <= _PART_BYTES:
                return size, bytes(await found.bytes_async())
        return size, await self.part(digest, 0)

    async def part(self, digest: str, start: int) -> bytes:
        """A request of its own, since S3's time limit would end a stream to a slow client."""
        async with self._trying_to("read"):
            path = path_of(digest)
            return bytes(await self._store.get_range_async(path, start=start, length=_PART_BYTES))

    async def delete(self, digest: str) -> None:
        await self._delete(path_of(digest))

    async def probe(self, digest: str = "00", size: int = 0) -> str | None:
        """Writes, reads and deletes a file. Says what is wrong, if anything is.

        `digest` and `size` are of a file that could not be written: a disk can have room for a
        smaller one, and one of its folders can be closed while the others are open.
        """
        path = f"{digest[:2]}/{self._probe_name}"
        content = os.urandom(max(_PROBE_BYTES, size if self.folder else 0))
        try:
            await self._put(path, content, _LONGEST_PROBE_S)
            try:
                is_same = await self._get(path, _LONGEST_PROBE_S) == content
            finally:
                await self._delete(path, _LONGEST_PROBE_S)
        except (StoreUnavailableError, FileRefusedError) as error:
            return str(error)
        except NotFoundError:
            is_same = False
        if is_same:
            return None
        return f"The file store {self.location} does not give back what was written. Check it."

    async def _put(self, path: str, content: bytes, limit_s: float = LONGEST_REQUEST_S) -> None:
        async with self._trying_to("write", limit_s):
            if self.folder is None:
                await self._store.put_async(path, content, use_multipart=False)
            else:
                await asyncio.to_thread(self._put_in_folder, self.folder, path, content)

    async def _get(self, path: str, limit_s: float = LONGEST_REQUEST_S) -> bytes:
        async with self._trying_to("read", limit_s):
            found = await self._store.get_async(path)
            return bytes(await found.bytes_async())

    async def _delete(self, path: str, limit_s: float = LONGEST_REQUEST_S) -> None:
        with suppress(NotFoundError):
            async with self._trying_to("delete", limit_s):
                await self._store.delete_async(path)

    def _put_in_folder(self, folder: Path, path: str, content: bytes) -> None:
        _ = self._store  # It makes the folder.
        _replace_file(folder / path, content, is_shared=file_permissions.is_shared(folder))

    @asynccontextmanager
    async def _trying_to(
        self, doing: str, limit_s: float = LONGEST_REQUEST_S
    ) -> AsyncIterator[None]:
        if self.read_only and doing != "read":
            raise ConflictError("The files were opened only to look at them.")
        try:
            async with asyncio.timeout(limit_s):
                yield
        # The library's errors have no common base: it panics over an endpoint that is no URL.
        except Exception as error:
            said = getattr(error, "strerror", None) or str(error) or f"no answer in {limit_s} s"
            if isinstance(error, FileNotFoundError) and doing != "write" and self._exists(said):
                raise NotFoundError("That file is no longer stored.") from None
            raise explain(self.location, doing, said) from None

    def _exists(self, said: str) -> bool:
        """Where the store itself is missing, its files may well come back."""
        if self.folder is None:
            return "NoSuchBucket" not in said
        return self.read_only or self.folder.is_dir()


def path_of(digest: str) -> str:
    return f"{digest[:2]}/{digest}"


def _replace_file(file: Path, content: bytes, *, is_shared: bool) -> None:
    """Nobody can read a part of it. The library's `put` would hand it on to yet another thread."""
    staged = Path(f"{file}#{secrets.randbits(63)}")
    try:
        writing = open_file(staged, "xb")
    except FileNotFoundError:
        with suppress(FileExistsError):
            file.parent.mkdir(0o700)
            if is_shared:
                file.parent.chmod(0o2770)
        writing = open_file(staged, "xb")
    try:
        with writing:
            writing.write(content)
        if is_shared:
            # Some file systems have no modes.
            with suppress(PermissionError):
                staged.chmod(0o660)
        staged.replace(file)
    except OSError:
        with suppress(OSError):
            staged.unlink()
        raise
