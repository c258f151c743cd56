"""The extraction loop and its cache."""
