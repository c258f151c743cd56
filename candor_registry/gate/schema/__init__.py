"""The documents that are stored in MLflow, and the names that they are stored under."""
