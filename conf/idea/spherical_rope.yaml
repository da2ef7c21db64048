name: spherical_rope
