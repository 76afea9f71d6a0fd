"""Work in progress: every name under ``.staging`` and in the cache, and what the stages hand each other."""
