"""Compiling each source into a plan, running that, and reading the rows that it gives."""
