"""CANDOR itself: arrays in, scores out."""
