"""Reads tables in the formats that people save. The entry point is `reading.read_table`."""
