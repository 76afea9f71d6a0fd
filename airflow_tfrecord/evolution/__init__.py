"""What carries over from one version of a dataset to the next: its types, and the ids of its classes."""
