# Each seed tunes itself on its own validation data: 6 trials, and up to 12 where an arm has a grid.
name: fair
