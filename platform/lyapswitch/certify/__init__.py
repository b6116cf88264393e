"""Certifying a problem, checking a certificate, and verifying given candidates."""
