name: selective_copy
