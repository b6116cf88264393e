"""Ray: starting or joining it, and sharing searches among its actors."""
