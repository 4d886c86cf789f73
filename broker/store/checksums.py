"""Works out the CRC-32C of joined data from those of its parts, without reading the data again.

A checksum is a polynomial over GF(2), with the coefficient of x⁰ in its highest bit. Appending
n bytes multiplies the checksum so far by x⁸ⁿ, and adds that of the bytes.
"""

from functools import cache
from typing import Final

POLYNOMIAL: Final = 0x82F63B78
ONE: Final = 1 << 31


def combine(first: int, second: int, length: int) -> int:
    """The checksum of two parts, given theirs and the length of the second."""
    digit = 0xFF
    while length:  # a byte of it at a time, so that few factors are ever needed
        if length & digit:
            first = _multiply(_factor(length & digit), first)
        length, digit = length & ~digit, digit << 8
    return first ^ second


@cache
def _factor(length: int) -> int:
    """What appending so many bytes multiplies a checksum by."""
    if length == 1:
        return ONE >> 8
    part = length & (length - 1) or length // 2
    return _multiply(_factor(part), _factor(length - part))


def _multiply(left: int, right: int) -> int:
    product = 0
    while left:
        if left & ONE:
            product ^= right
        left = (left & ~ONE) << 1
        right = (right >> 1) ^ POLYNOMIAL if right & 1 else right >> 1
    return product
