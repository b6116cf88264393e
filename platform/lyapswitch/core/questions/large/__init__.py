"""Proofs of stability that use a system's structure, and so need no boxes in all of its states at once."""
