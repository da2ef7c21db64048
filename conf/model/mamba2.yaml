name: mamba2
