"""From conditions on functions to a proof: obligations, lemmas, and searches that cover their sets."""
