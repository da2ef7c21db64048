"""Forecast or simulate columns of your own file: text, a workbook, Parquet or NPZ.

    python -m bench +idea=mealy track=series track.path=sales.csv track.target=units

Windows are split in time order and scaled by the training part alone. No window crosses a group, a gap in
time or a missing value, and no row is a target in two splits.
"""

from bench.parts import series_track

track = series_track
