name: gated_conv
