"""From all values of all splits to one schema."""
