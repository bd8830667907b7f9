"""The experiments of Sato and Aono, MediaEval 2020."""
