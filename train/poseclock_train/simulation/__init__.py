"""The body model, skill descriptions, and the poses and images that are synthesized from them."""
