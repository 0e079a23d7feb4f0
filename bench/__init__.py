"""Benchmarks that measure Parley beside its peers. docs/performance.md leads to the methods."""
