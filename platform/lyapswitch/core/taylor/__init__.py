"""Taylor models over many boxes at once, and the branch and bound that runs on them."""
