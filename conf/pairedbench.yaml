# The root of the command line's config. An idea, model or track needs no YAML of its own: a name
# without one is looked up in models/ or tracks/, and keeps the defaults written there.
defaults:
  - _self_
  - idea: null
  - model: null  # the track's own baseline
  - track: dynamics
  - protocol: fair
  - sweep: default
  - suite: null  # several tracks, in place of one

seeds: null  # a count, a list, or auto; by default 8, and 16 in a suite
judge: score  # or the cost of reaching a target: steps, flops or time
target: null  # the validation score to reach; by default `baseline`
match: auto  # auto, none, params, flops, time or all
ablate: null
margin: null
effect: null
matmul: highest  # highest, high or default
deterministic: true
cache: true
out: null
timeout: null  # seconds, for each experiment
drop: false  # whether a screen gives up on an idea that is clearly behind
distributed: false
