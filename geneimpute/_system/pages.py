"""Hand memory back to Linux early, so that one stage of a large job does not add to the next."""

import ctypes
import sys

# The bytes of a job from which on this is worth the cost of asking for the memory again.
LARGE_JOB = 1 << 27


def release_freed_memory(job: int) -> None:
    """glibc keeps freed arrays of up to 32 MB."""
    if job >= LARGE_JOB and sys.platform == "linux":
        getattr(ctypes.CDLL(None), "malloc_trim", lambda _: 0)(ctypes.c_size_t(0))
