"""`python -m ims`."""

from ims.cli.app import main

main()
