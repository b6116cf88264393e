"""All that a proof rests on. Nothing here imports any other part of lyapswitch."""
