"""The entry point of the `triwire` command, and of `python -m triwire`."""

import sys

from triwire import _signals


def main() -> None:
    if sys.argv[1:2] == ["serve"]:
        _signals.block()  # before the imports, which are most of start-up
    from triwire import _cli

    _cli.main()


if __name__ == "__main__":
    main()
