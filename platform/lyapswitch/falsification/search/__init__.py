"""Searches in floating point. They only propose claims: no verdict rests on them."""
