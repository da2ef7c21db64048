"""The evidence in a run's document: its figures, and the tables that go with them."""
