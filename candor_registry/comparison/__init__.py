"""Rank scored encoders, and test their differences, without embedding again."""
