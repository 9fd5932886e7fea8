"""Each wrapper is a `Model` that adds one concern to another. `ModelFactory` sets their order."""
