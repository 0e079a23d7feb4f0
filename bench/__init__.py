"""Benchmarks that measure Parley beside its peers. docs/performance.md describes the method."""
