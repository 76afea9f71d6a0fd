"""Published versions and their cache: reading, comparing and cleaning them."""
