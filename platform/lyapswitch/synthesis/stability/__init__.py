"""Finding multiple Lyapunov functions and a region of attraction."""
