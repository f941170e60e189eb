"""Known answers in CTR and CBC, and what a model of the block cipher makes of them."""

from dataclasses import dataclass

from roundsmith.dsl.signature import Model, Vector


@dataclass(frozen=True)
class ModeVector(Vector):
    """Its `iv` is a whole block: CBC's IV, or CTR's first counter."""

    mode: str = "CBC"

    def encrypted(self, model: Model) -> bytes:
        size, text = len(self.iv), self.plaintext
        starts = range(0, len(text), size)
        if self.mode == "CTR":
            counters = b"".join(counter(int.from_bytes(self.iv) + n, size) for n in range(len(starts)))
            return xor(text, model.encrypt(self.key, counters)[: len(text)])
        chain = [self.iv]
        for start in starts:
            chain.append(model.encrypt(self.key, xor(chain[-1], text[start : start + size])))
        return b"".join(chain[1:])

    def decrypted(self, model: Model) -> bytes:
        """For CBC; CTR has no use for `decrypt`."""
        text = self.ciphertext
        return xor(model.decrypt(self.key, text), (self.iv + text)[: len(text)])


def counter(value: int, size: int) -> bytes:
    return (value % (1 << 8 * size)).to_bytes(size)


def xor(first: bytes, second: bytes) -> bytes:
    return bytes(a ^ b for a, b in zip(first, second, strict=True))
