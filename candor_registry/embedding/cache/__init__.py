"""Embeddings kept on disk between runs."""
