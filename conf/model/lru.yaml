name: lru
