"""Pieces that tracks and models are assembled from."""
