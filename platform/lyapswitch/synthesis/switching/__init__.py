"""Finding switching laws."""
