"""Starting and joining Ray. Importing this package does not import Ray."""

from lyapswitch.distributed.cluster.session import MAX_WORKERS, connect, cores, importing

__all__ = ["MAX_WORKERS", "connect", "cores", "importing"]
