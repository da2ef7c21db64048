name: min_gru
