"""Making a version visible, whole or not at all: on disk, and in an object store under a lease."""
