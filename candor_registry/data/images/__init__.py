"""Identify images by their content, decode them, and find copies among them."""
