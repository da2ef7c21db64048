name: rnn_small
