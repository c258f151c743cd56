"""A model's history: what its entries say, and how they are written, verified and worded."""
