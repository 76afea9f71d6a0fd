"""The order of examples: keys, sorted runs, buckets and shards."""
