"""The metrics: their public functions, and the table that the engine reads them from."""
