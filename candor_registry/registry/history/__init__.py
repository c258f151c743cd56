"""A model's history in MLflow: its stored entries, reading it, and adding to it."""
