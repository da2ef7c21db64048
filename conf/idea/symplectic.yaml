name: symplectic
