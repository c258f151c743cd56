"""What MLflow loads. Any MLflow client may import this package, so it stays light."""
