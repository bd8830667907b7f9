"""Reproduces Finocchiaro, Farinella and Furnari, VISAPP 2024. docs/paper.md lists what the paper leaves open."""
