"""Turning units into sorted runs of Examples, which encode does and a scan may do for it."""
