"""Beam's local runner, in this process or in a child with forked workers."""
