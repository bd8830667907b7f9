"""The sampler: which frames get a pose, and when the detector runs."""
