"""Deterministic noise for scripted models."""

import hashlib


def hash_to_unit_interval(*keys):
    """Returns a number in [0, 1) that depends only on `keys`."""
    return int.from_bytes(hashlib.blake2s(repr(keys).encode(), digest_size=4).digest()) / 2**32
