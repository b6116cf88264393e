"""Where results live, and the versioned Parquet tables that hold them."""
