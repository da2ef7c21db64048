name: compression
