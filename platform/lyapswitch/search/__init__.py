"""Deciding queries: branch and bound over boxes, in this process or on Ray actors."""
