"""The table of many saved runs."""
