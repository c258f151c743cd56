"""Propose a config for a label file, which is what `init` writes."""
