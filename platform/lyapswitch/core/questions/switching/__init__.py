"""`switching: design`: the question, and the kinds of law that answer it. docs/switching-laws.md has the theorems."""
