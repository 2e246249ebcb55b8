"""One way from rows to a `Report`, wherever the rows live."""
