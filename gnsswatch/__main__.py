"""`python -m gnsswatch`."""

from gnsswatch.cli.main import main

main()
