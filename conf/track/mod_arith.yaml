name: mod_arith
