"""What training leaves besides its scores: curves, weights and sample predictions."""
