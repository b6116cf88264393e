"""Finding bounds on the growth rate. Nothing here is trusted."""
