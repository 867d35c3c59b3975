"""Embeddings and other stimulus features, and their alignment in time."""
