"""Results kept on disk under the content that made them."""
