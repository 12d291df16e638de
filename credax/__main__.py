"""`python -m credax` is the `credax` command."""

from credax.cli.app import main

main()
