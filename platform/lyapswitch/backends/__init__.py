"""Verifiers other than our own: dReal, and any solver that reads SMT-LIB."""
