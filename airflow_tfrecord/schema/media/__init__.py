"""Images, sounds, and other values that are encoded one at a time."""
