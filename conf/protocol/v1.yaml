# For replaying version 1 reports, flaws included: three fixed learning rates, chosen on test data.
name: v1
select_on: test
warmup: 0.0
decay: false
clip: null
