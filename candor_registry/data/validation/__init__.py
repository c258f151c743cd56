"""Check that the data can be scored, and say how to fix it where it cannot."""
