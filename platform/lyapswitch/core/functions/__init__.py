"""The kinds of Lyapunov function."""
