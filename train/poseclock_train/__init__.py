"""Body model, renderer, training and evaluation."""
