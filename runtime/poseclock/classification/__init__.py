"""The classifier: from a person's recent poses to the probability of each label."""
