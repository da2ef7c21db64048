"""The further arms that test other explanations of a result."""
