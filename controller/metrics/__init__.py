"""What the controller counts. `metrics_export` renders it.

`catalogue` lists every metric, and the dashboards are generated from it. `recording` adds to the
stored totals in the transaction that makes each thing true, so nothing is counted twice or lost.
`cost_labels` bounds the number of series that tasks' own labels can create.
"""
