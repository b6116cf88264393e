"""Results as HTML: a whole page for a folder, and a fragment for a notebook. All the user's text is escaped."""
