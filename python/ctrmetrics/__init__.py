"""Fast, exact metrics for click-through-rate models."""
