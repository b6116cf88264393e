"""Finding certificates. Nothing here is trusted: the core proves whatever is proposed."""
