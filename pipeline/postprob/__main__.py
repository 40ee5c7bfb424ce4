"""`python -m postprob`."""

from postprob.interfaces.cli import main

main()
