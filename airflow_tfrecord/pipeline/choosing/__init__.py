"""The steps that choose among all rows of a source, and so have to go through the exchange."""
