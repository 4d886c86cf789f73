"""What tests do to the files of a data directory."""


def segment(directory, number=1, kind="log"):
    return directory / "segments" / f"{number:010d}.{kind}"


def flip(path, position, bit=0):
    content = bytearray(path.read_bytes())
    content[position] ^= 1 << bit
    path.write_bytes(content)


def flip_in(path, text):
    """Flip a bit where some bytes first occur, and say where that is."""
    position = path.read_bytes().index(text)
    flip(path, position)
    return position


def snapshot(directory):
    return {path: path.read_bytes() for path in sorted(directory.rglob("*")) if path.is_file()}


def size_of(directory):
    """While a store runs, a file may go between being listed and being measured."""
    while True:
        try:
            return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())
        except FileNotFoundError:
            continue
