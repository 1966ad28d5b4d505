"""Settings of the garbage collector and of the C allocator."""

import gc
import platform

_YOUNG_OBJECTS = 20_000
_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8
"""From glibc's malloc.h."""


def schedule_collections() -> None:
    # Importing the SDKs makes many objects and no garbage, so the first collection comes late.
    gc.set_threshold(1_000_000)
    # A finished workflow leaves old objects in cycles, so full collections must not be rare.
    gc.callbacks.append(lambda *_: gc.set_threshold(_YOUNG_OBJECTS, 2, 1))


def exempt_from_collection() -> None:
    """What is alive now lasts as long as the process, so collections need not walk it."""
    gc.collect(0)
    gc.freeze()


def limit_fragmentation() -> None:
    """Call it early, as a thread keeps the heap that it first uses.

    glibc would spread a busy worker's threads over eight heaps for each core. After parsing one
    large API model, it would also keep all later blocks of that size in those heaps.
    """
    if platform.libc_ver()[0] == "glibc":
        import ctypes

        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 2**19)
