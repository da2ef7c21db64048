"""Tables as people save them. `bench.data.tables.reading.read_table` is the one way in."""
