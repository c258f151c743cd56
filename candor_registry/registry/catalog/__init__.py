"""Databricks' Unity Catalog, whose tags are too few and too short to hold our documents."""
