"""Finding certificates for systems of many states: by matrix inequalities, or one subsystem at a time."""
