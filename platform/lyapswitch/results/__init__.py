"""Where results live, and the versioned Parquet tables that hold them. Only the tables' modules load Parquet."""

from lyapswitch.results.folder import Folder, warn_if_temporary

__all__ = ["Folder", "warn_if_temporary"]
