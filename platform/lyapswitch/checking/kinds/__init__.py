"""The certificates of each question but plain stability. A module loads only when one of its kind is made or read."""
