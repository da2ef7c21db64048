"""Classify or predict a column of your own file, which has one example in each row.

    python -m bench +idea=mine.py track=table track.path=loans.csv track.target=default

Every other column is an input: numbers, dates or categories, with or without gaps. The report says how
each was read. A column that leaks the target, or is a row's id, is left out, and the report names it.
"""

from bench.parts import table_track

track = table_track
