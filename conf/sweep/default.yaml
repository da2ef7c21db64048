# Six learning rates to start from, three weight decays, and the idea's own grid.
name: default
