"""Exact symbolic expressions: their graph, their text form, their calculus and conditions on them."""
