"""Finding barriers and ranking functions, which answer questions of safety and reachability."""
