name: transformer_tiny
