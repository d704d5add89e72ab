"""Benchmark suites: what they ask, how they run, and their reports."""
