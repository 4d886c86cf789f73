"""`python -m triwire` is the `triwire` command."""

from triwire._cli import main

main()
