"""Labelled footage, extracted poses and training examples."""
