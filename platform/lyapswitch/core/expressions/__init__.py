"""Exact expressions: their graph, their operators, their text form, and formulas over them."""
