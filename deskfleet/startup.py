"""Keeps the garbage collector away from what imports make, which stays for good.

Left alone, it walks all of that again and again during the imports, and once more at exit. That
would be nearly half the CPU that a pod spends on its modules.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting_imports() -> Iterator[None]:
    """For a program's start only: whatever exists at the end is never collected."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
