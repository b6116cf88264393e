"""What can be asked of a system, and the conditions that prove each answer."""
