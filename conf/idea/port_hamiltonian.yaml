name: port_hamiltonian
