"""What the learners need to know of the numerical solvers."""


class SolverError(Exception):
    """A solver failed, or the programme is too large for it. That says nothing of whether a candidate exists."""
