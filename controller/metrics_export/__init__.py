"""Renders /metrics for Prometheus.

`scrape` reads the totals that `metrics.recording` stored, and `gauges` the fleet's present state.
Both read one snapshot, at a cost that does not grow with the number of tasks or steps.
"""
