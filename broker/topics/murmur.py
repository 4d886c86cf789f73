"""The hash by which Kafka's producers pick a key's partition."""

from typing import Final

_SEED: Final = 0x9747B28C
_MIX: Final = 0x5BD1E995
_WORD: Final = 0xFFFFFFFF


def murmur2(key: bytes) -> int:
    """Hash a key and clear the sign bit, as Kafka's partitioner does."""
    size = len(key)
    whole = size - size % 4
    state = _SEED ^ size
    for at in range(0, whole, 4):
        word = key[at] | key[at + 1] << 8 | key[at + 2] << 16 | key[at + 3] << 24
        word = word * _MIX & _WORD
        word = (word ^ word >> 24) * _MIX & _WORD
        state = (state * _MIX & _WORD) ^ word
    if whole < size:
        state = (state ^ int.from_bytes(key[whole:], "little")) * _MIX & _WORD
    state = (state ^ state >> 13) * _MIX & _WORD
    return (state ^ state >> 15) & 0x7FFFFFFF
