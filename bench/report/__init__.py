"""Reports: their content, their verdict and their files. Nothing here needs JAX."""
