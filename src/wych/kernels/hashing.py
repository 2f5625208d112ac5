"""Stable hashes, which stand in for a random state wherever a draw has a natural key."""

import hashlib

import numpy as np

from wych.kernels.jit import Scalar, kernel


def hash_text(text: str) -> int:
    """Hash to 48 bits, which a float64 holds exactly. The same in every process and release."""
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=6).digest())


@kernel()
def mix(key: Scalar, salt: int) -> int:
    """Hash two integers to 63 well-spread bits, with the SplitMix64 finaliser."""
    bits = (np.uint64(key) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15) ^ np.uint64(salt)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@kernel()
def mix_float(value: float, salt: int) -> int:
    """Hash a float by its bits. Every NaN gives the same, and so do 0 and -0."""
    return mix(np.float64(value + 0.0 if value == value else np.inf).view(np.int64), salt)
