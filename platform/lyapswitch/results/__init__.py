"""Where results live, and the versioned Parquet tables that hold them."""

from lyapswitch.results.folder import Folder, warn_if_temporary
from lyapswitch.results.table import Column, DamagedError, Table

__all__ = ["Column", "DamagedError", "Folder", "Table", "warn_if_temporary"]
