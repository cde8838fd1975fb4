"""`python -m oryxnb`."""

from oryxnb._cli.app import main

main()
