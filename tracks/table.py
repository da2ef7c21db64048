"""Classify or predict a column of your own file, which has one example in each row.

    python -m bench +idea=mine.py track=table track.path=loans.csv track.target=default

Every other column is an input: numbers, dates or categories, with or without gaps. The report says how
each was read. One that gives the target away, or is a row's id, is left out and named.
"""

from bench.parts import table_track

track = table_track
