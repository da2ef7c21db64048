"""The evidence in a report's document: its plots, and the tables that go with them."""
