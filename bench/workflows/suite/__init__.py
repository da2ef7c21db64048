"""One idea on several tracks, with one verdict across them."""
