"""Statistics as numbers in and numbers out, with an entry in each array for each slice."""
