"""The stages of a build, each one plain function that can be run again, or twice at once."""
