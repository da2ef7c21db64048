name: gated_deltanet
