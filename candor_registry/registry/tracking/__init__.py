"""What is logged to MLflow runs."""
