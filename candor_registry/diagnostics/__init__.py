"""Analyses that explain a score: arrays in, plain data out."""
