"""Starting and joining Ray. Importing this package does not import Ray."""

from lyapswitch.cluster.session import connect, in_job

__all__ = ["connect", "in_job"]
