"""Finding candidates that are likely to meet the clauses."""
