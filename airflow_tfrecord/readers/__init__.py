"""Reading what this package wrote, for training."""
