"""Documents: a result is described once, in `blocks`, and a writer for each format lays it out."""
