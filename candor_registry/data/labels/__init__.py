"""Decide what the columns hold, and turn their cells into labels."""
