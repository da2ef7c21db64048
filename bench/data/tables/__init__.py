"""Tables as people save them. `bench.tables.reading.read_table` is the one way in."""
