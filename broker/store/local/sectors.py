"""Counts the sectors of a write that hold only zeros. An unfinished write has more than it says."""

from typing import Final

# The least that a disk is taken to write whole.
SECTOR: Final = 512
BLANK: Final = bytes(SECTOR)


def blank_sectors(position: int, parts: list[bytes]) -> int:
    """How many whole sectors the parts fill with zeros, when they are written from a position."""
    count = 0
    begun = b"\1" * (position % SECTOR)  # what the sector under way holds so far
    for part in parts:
        at = SECTOR - len(begun)
        begun += part[:at]
        if len(part) >= at:
            if begun == BLANK:
                count += 1
            while at + SECTOR <= len(part):
                if not part[at] and part[at : at + SECTOR] == BLANK:
                    count += 1
                at += SECTOR
            begun = part[at:]
    return count
