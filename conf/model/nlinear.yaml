name: nlinear
