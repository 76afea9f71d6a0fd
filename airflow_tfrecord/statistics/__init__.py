"""Statistics of a split's features: gathering them, merging them, comparing them and checking them."""
