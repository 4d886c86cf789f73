"""The same three rounds, written for each stock client.

Record N has the key `kN`, the value `vN` with 100 dots after it, and a header `n` that holds N.

    produce ADDRESS TOPIC CODEC FIRST COUNT   write so many records from N = FIRST, acknowledged
    consume ADDRESS TOPIC GROUP COUNT         read in a group, `read_committed` and from the
                                              earliest; commit; give "KEY VALUE N" for each record
    relay ADDRESS SOURCE SINK GROUP COUNT     write the key `aborted` to SINK and abort; then copy
                                              records to it, and commit them with their offsets
"""

PADDING = "." * 100


def lines(first, count):
    """What `consume` gives for so many records from N = `first`."""
    return [f"k{n} v{n}{PADDING} {n}" for n in range(first, first + count)]
