"""Finding, loading and running image encoders."""
