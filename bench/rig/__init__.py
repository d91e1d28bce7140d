"""What the benchmarks share: a throwaway site, its processes and their cost, and a server to load it."""
