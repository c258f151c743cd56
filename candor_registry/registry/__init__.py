"""Every call to the MLflow client."""
