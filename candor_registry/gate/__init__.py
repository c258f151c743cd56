"""Policies, records and the one decision: plain data, without torch or MLflow."""
