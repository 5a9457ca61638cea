"""Stage two: one description of the network, whichever DL4J version wrote its JSON."""
