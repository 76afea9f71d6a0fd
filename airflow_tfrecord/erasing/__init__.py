"""Removing some rows from all that is stored of a dataset: the one exception to a version's immutability."""
