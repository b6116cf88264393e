"""Certifying many problems, or a grid over one problem's parameters."""
