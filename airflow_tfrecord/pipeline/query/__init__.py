"""Running ``sources.Query``: its tables go through the exchange, and DuckDB answers for each partition."""
