# Recording and alert rules for a fleet that is scraped as the job "deskfleet".
# Every controller exports the whole fleet's figures, so each rule takes one controller's.
# After an edit, run `python -m dashboards`, which copies this file into the chart.
groups:
  - name: deskfleet
    rules:
      - record: deskfleet:tasks:increase15m
        expr: |
          max by (namespace, job, status) (
            sum without (reason) (increase(deskfleet_tasks_total{job="deskfleet"}[15m]))
          )
      - record: deskfleet:task_failures:ratio15m
        expr: |
          sum without (status) (deskfleet:tasks:increase15m{job="deskfleet", status="failed"})
          / (sum without (status) (deskfleet:tasks:increase15m{job="deskfleet", status!="cancelled"}) > 0)
      - record: deskfleet:cost_usd:per_hour15m
        expr: |
          3600 * max by (namespace, job) (
            sum without (model, project) (rate(deskfleet_cost_usd_total{job="deskfleet"}[15m]))
          )
      - record: deskfleet:tokens:rate15m
        expr: |
          max by (namespace, job, kind) (
            sum without (model) (rate(deskfleet_tokens_total{job="deskfleet"}[15m]))
          )
      - record: deskfleet:cache_hits:ratio15m
        expr: |
          sum without (kind) (deskfleet:tokens:rate15m{job="deskfleet", kind="cache_read"})
          / (sum without (kind) (deskfleet:tokens:rate15m{job="deskfleet", kind!="output"}) > 0)
      - record: deskfleet:steps:increase15m
        expr: max by (namespace, job) (increase(deskfleet_steps_total{job="deskfleet"}[15m]))
      - record: deskfleet:model_steps:increase15m
        expr: |
          deskfleet:steps:increase15m{job="deskfleet"}
            - max by (namespace, job) (increase(deskfleet_replayed_steps_total{job="deskfleet"}[15m]))
          or deskfleet:steps:increase15m{job="deskfleet"}
      - record: deskfleet:queued_tasks:max
        expr: max by (namespace, job, cause) (deskfleet_queued_tasks{job="deskfleet"})
      - record: deskfleet:holds:max
        expr: max by (namespace, job, scope, kind) (deskfleet_holds{job="deskfleet"})

      - alert: DeskfleetTasksFailing
        expr: deskfleet:task_failures:ratio15m{job="deskfleet"} > 0.25
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of tasks failed in the last 15 minutes."
          runbook_url: docs/how-to/runbook.md#deskfleettasksfailing

      - alert: DeskfleetSpendingFast
        expr: deskfleet:cost_usd:per_hour15m{job="deskfleet"} > 100
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The fleet is spending ${{ $value | printf "%.0f" }} an hour.'
          runbook_url: docs/how-to/runbook.md#deskfleetspendingfast

      - alert: DeskfleetBudgetNearlyGone
        expr: |
          max by (namespace, job, scope, project) (
            deskfleet_daily_budget_left_usd{job="deskfleet"} / deskfleet_daily_budget_usd{job="deskfleet"}
          ) < 0.1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of the daily budget of
            {{ or $labels.project "the fleet" }} is left.
          runbook_url: docs/how-to/runbook.md#deskfleetbudgetnearlygone

      # Each kind and scope of hold belongs to one of the next six, but a batch paused by hand
      # and a job outside its hours.
      - alert: DeskfleetAccountProblem
        expr: |
          label_replace(
            deskfleet:holds:max{job="deskfleet", scope="fleet", kind=~"bad_key|no_credit|spend_cap|forbidden|workspace"},
            "cause", "$1", "kind", "(.*)"
          ) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The fleet is paused by a problem with the model's account: {{ $labels.cause }}."
          runbook_url: docs/how-to/runbook.md#deskfleetaccountproblem

      - alert: DeskfleetFleetOrModelHeld
        expr: |
          deskfleet:holds:max{job="deskfleet", scope="model"} > 0
          or deskfleet:holds:max{job="deskfleet", scope="fleet",
            kind!~"bad_key|no_credit|spend_cap|forbidden|workspace|manual|drained|restored"} > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A {{ $labels.scope }} is on hold: {{ $labels.kind }}."
          runbook_url: docs/how-to/runbook.md#deskfleetfleetormodelheld

      - alert: DeskfleetLeftPaused
        expr: max by (namespace, job) (deskfleet:holds:max{job="deskfleet", scope="fleet", kind=~"manual|drained"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The fleet was paused by hand over an hour ago.
          runbook_url: docs/how-to/runbook.md#deskfleetleftpaused

      - alert: DeskfleetRestoreUndecided
        expr: deskfleet:holds:max{job="deskfleet", scope="fleet", kind="restored"} > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The fleet was restored from a backup, and starts nothing until a person decides.
          runbook_url: docs/how-to/runbook.md#deskfleetrestoreundecided

      - alert: DeskfleetBatchHeld
        expr: |
          label_replace(
            deskfleet:holds:max{job="deskfleet", scope=~"project|host|job|batch", kind!~"manual|drained|outside_hours"},
            "cause", "$1", "kind", "(.*)"
          ) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.scope }} is on hold: {{ $labels.kind }}."
          runbook_url: docs/how-to/runbook.md#deskfleetbatchheld

      # The value is no count of logins: an account whose logins are all held has a hold too.
      - alert: DeskfleetLoginHeld
        expr: deskfleet:holds:max{job="deskfleet", scope="login"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A login is on hold, because its sign-ins did not work or its machine cannot be used.
          runbook_url: docs/how-to/runbook.md#deskfleetloginheld

      - alert: DeskfleetRoutineWithdrawn
        expr: |
          max by (namespace, job) (
            increase(deskfleet_routine_changes_total{job="deskfleet", change="withdrawn"}[1h])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: A routine was withdrawn, and its job's rows go to the model.
          runbook_url: docs/how-to/runbook.md#deskfleetroutinewithdrawn

      # A long queue is normal. One behind a fleet that takes no steps is not. Tasks that wait for a
      # login are left out: the task that has it may be waiting for a person.
      - alert: DeskfleetQueueStalled
        expr: |
          sum without (cause) (deskfleet:queued_tasks:max{job="deskfleet", cause=~"pods|limits"}) > 0
          and deskfleet:steps:increase15m{job="deskfleet"} == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} tasks are queued, and the fleet takes no steps."
          runbook_url: docs/how-to/runbook.md#deskfleetqueuestalled

      # Tasks of a step or two have nothing to read from the cache, and replayed steps have no prompt.
      - alert: DeskfleetCacheHitsCollapsed
        expr: |
          deskfleet:cache_hits:ratio15m{job="deskfleet"} < 0.3
          and deskfleet:model_steps:increase15m{job="deskfleet"} > 50
          and deskfleet:model_steps:increase15m{job="deskfleet"}
            > 4 * sum without (status) (deskfleet:tasks:increase15m{job="deskfleet", status!="cancelled"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Only {{ $value | humanizePercentage }} of prompt tokens come from the cache."
          runbook_url: docs/how-to/runbook.md#deskfleetcachehitscollapsed

      - alert: DeskfleetPodsNotStarting
        expr: |
          deskfleet:holds:max{job="deskfleet", scope="pool"} > 0
          or on (namespace, job) max by (namespace, job) (deskfleet_pool_problem{job="deskfleet"}) == 1
          or on (namespace, job) (
            max by (namespace, job) (deskfleet_pods{job="deskfleet", state="starting"}) > 0
            and max by (namespace, job) (increase(deskfleet_pod_start_seconds_count{job="deskfleet"}[10m])) == 0
            unless max by (namespace, job) (increase(deskfleet_pod_reuses_total{job="deskfleet"}[10m])) > 0
          )
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Pods are wanted, and do not start.
          runbook_url: docs/how-to/runbook.md#deskfleetpodsnotstarting

      - alert: DeskfleetBrokerUnreachable
        expr: max by (namespace, job) (deskfleet_broker_problem{job="deskfleet"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The controller cannot use the broker.
          runbook_url: docs/how-to/runbook.md#deskfleetbrokerunreachable

      # One failure counts for an hour, so only failures that go on outlast `for`.
      - alert: DeskfleetWebhookFailing
        expr: |
          max by (namespace, job) (
            increase(deskfleet_errors_total{job="deskfleet", source="webhook"}[1h])
          ) > 0
        for: 90m
        labels: {severity: warning}
        annotations:
          summary: A webhook keeps failing. Its messages are dropped after 26 hours.
          runbook_url: docs/how-to/runbook.md#deskfleetwebhookfailing

      # Half of the time after which, by default, silence denies it.
      - alert: DeskfleetApprovalsWaiting
        expr: max by (namespace, job) (deskfleet_approval_oldest_seconds{job="deskfleet"}) > 300
        labels: {severity: warning}
        annotations:
          summary: "An approval has waited for {{ $value | humanizeDuration }}."
          runbook_url: docs/how-to/runbook.md#deskfleetapprovalswaiting

      - alert: DeskfleetMetricsAbsent
        expr: absent(deskfleet_steps_total{job="deskfleet"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No controller gives metrics, so no other alert can fire.
          runbook_url: docs/how-to/runbook.md#deskfleetmetricsabsent
