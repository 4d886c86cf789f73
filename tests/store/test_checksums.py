"""Checksums of parts combine into that of the whole."""

import random

import pytest
from fastcrc.crc32 import iscsi as crc32c

from broker.settings import MB
from broker.store.checksums import combine


@pytest.mark.parametrize("length", [0, 1, 2, 255, 256, 257, 65_535, 65_536, MB + 3, 17 * MB + 513])
def test_two_checksums_combine_into_that_of_the_joined_data(length):
    chance = random.Random(length)
    second = chance.randbytes(length)
    for first in (b"", bytes(9), chance.randbytes(100)):
        assert combine(crc32c(first), crc32c(second), length) == crc32c(first + second)
