"""Norms in which a linear switched system grows no faster than a given rate. See docs/growth-rates.md."""
