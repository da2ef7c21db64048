"""A saved experiment again, from its report."""
