"""Seeded simulations of the error rates and the power of intervals, verdicts and gates."""
