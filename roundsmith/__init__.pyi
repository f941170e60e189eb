from roundsmith.api import (
    BlockCipher,
    BlockKey,
    Hash,
    Hasher,
    InputError,
    InvalidTag,
    Message,
    Stream,
    StreamCipher,
    load,
)
from roundsmith.errors import CannotRun

__version__: str
__all__ = [
    "BlockCipher", "BlockKey", "CannotRun", "Hash", "Hasher", "InputError", "InvalidTag", "Message",
    "Stream", "StreamCipher", "load",
]  # fmt: skip
