name: parity
