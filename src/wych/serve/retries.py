"""The newest idempotency keys, each with the reply that it got."""

import hashlib
import struct
import zlib
from collections import OrderedDict
from collections.abc import Sequence

import numpy as np

from wych.core.state import Tree
from wych.runtime.records import FATES

WINDOW = 200_000
_DIGEST = 16
_RECEIPT = struct.Struct(f"<I{len(FATES)}H")  # the body's checksum, and the count of each fate


def digest(key: str) -> bytes:
    return hashlib.blake2b(key.encode(), digest_size=_DIGEST).digest()


class Retries:
    def __init__(self, tree: Tree | None = None) -> None:
        self._receipts: OrderedDict[bytes, bytes] = OrderedDict()
        if tree:
            keys = tree["keys"].view(f"V{_DIGEST}").tolist()
            self._receipts.update(zip(keys, tree["receipts"].view(f"V{_RECEIPT.size}").tolist(), strict=True))

    def __contains__(self, key: bytes | None) -> bool:
        return key in self._receipts

    def add(self, key: bytes, body: bytes, counts: Sequence[int]) -> None:
        self._receipts[key] = _RECEIPT.pack(zlib.crc32(body), *counts)
        if len(self._receipts) > WINDOW:
            self._receipts.popitem(last=False)

    def counts(self, key: bytes, body: bytes) -> list[int] | None:
        """Look up a known key's reply. None if it came with another body."""
        checksum, *counts = _RECEIPT.unpack(self._receipts[key])
        return counts if checksum == zlib.crc32(body) else None

    def snapshot(self) -> Tree:
        # Keys only leave from the front, so the plain dict's far quicker order is the right one.
        parts: Tree = {"keys": dict.keys(self._receipts), "receipts": dict.values(self._receipts)}
        return {name: np.frombuffer(b"".join(part), np.uint8) for name, part in parts.items()}
