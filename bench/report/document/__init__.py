"""A result describes itself once, in `blocks`. One writer for each format lays that out and escapes it."""
