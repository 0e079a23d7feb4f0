"""Benchmarks that measure Parley beside its peers. docs/benchmarks.md has the methods."""
