"""The regions of memory that every kernel has. Accesses in different regions never overlap."""

DATA = "data"
"""The region of a kernel's input and output, whose two pointers move in step and are equal or far apart."""
WIPED = "wiped"
"""The region of stores that must happen even though nothing reads them."""
KEY, MESSAGE, TAG, DIGEST, TWEAKS = "key", "message", "tag", "digest", "mode.tweaks"
"""The regions of the caller's other bytes."""
COUNTER, IV = "mode.counter", "mode.iv"
"""Those of a mode's block. Only the counter is no secret."""
USED = "mode.used"
"""That of CTR's count of spent bytes, which is no secret and is in the CPU's own byte order."""
FIXED_REGIONS = frozenset({DATA, WIPED, KEY, MESSAGE, TAG, DIGEST})
