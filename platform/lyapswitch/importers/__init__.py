"""What users bring from other libraries, turned into the core's expressions."""
