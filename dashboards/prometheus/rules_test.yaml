# Run with `promtool test rules rules_test.yaml`. Samples are a minute apart.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: a fleet's first failure is seen, and then forgotten
    interval: 1m
    input_series:
      - series: deskfleet_tasks_total{job="deskfleet", status="succeeded"}
        values: 0x60
      - series: deskfleet_tasks_total{job="deskfleet", status="failed", reason="stuck"}
        values: 0x20 1x39
    alert_rule_test:
      - {alertname: DeskfleetTasksFailing, eval_time: 20m}
      - {alertname: DeskfleetTasksFailing, eval_time: 50m}
      - alertname: DeskfleetTasksFailing
        eval_time: 27m
        exp_alerts:
          - exp_labels: {job: deskfleet, severity: warning}
            exp_annotations:
              summary: "100% of tasks failed in the last 15 minutes."
              runbook_url: docs/how-to/runbook.md#deskfleettasksfailing

  - name: a few failures, and many cancelled tasks
    interval: 1m
    input_series:
      - series: deskfleet_tasks_total{job="deskfleet", status="succeeded"}
        values: 0+9x30
      - series: deskfleet_tasks_total{job="deskfleet", status="failed", reason="stuck"}
        values: 0+1x30
      - series: deskfleet_tasks_total{job="deskfleet", status="cancelled", reason="cancelled"}
        values: 0+50x30
    alert_rule_test:
      - {alertname: DeskfleetTasksFailing, eval_time: 30m}

  - name: declared outcomes are not failures
    interval: 1m
    input_series:
      - series: deskfleet_tasks_total{job="deskfleet", status="failed", reason="gave_up"}
        values: 0x30
      - series: deskfleet_tasks_total{job="deskfleet", status="outcome", reason="gave_up"}
        values: 0+9x30
    alert_rule_test:
      - {alertname: DeskfleetTasksFailing, eval_time: 30m}

  - name: cancelled tasks do not hide failures
    interval: 1m
    input_series:
      - series: deskfleet_tasks_total{job="deskfleet", status="succeeded"}
        values: 0+1x30
      - series: deskfleet_tasks_total{job="deskfleet", status="failed", reason="stuck"}
        values: 0+1x30
      - series: deskfleet_tasks_total{job="deskfleet", status="cancelled", reason="cancelled"}
        values: 0+50x30
    alert_rule_test:
      - alertname: DeskfleetTasksFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: deskfleet, severity: warning}
            exp_annotations:
              summary: "50% of tasks failed in the last 15 minutes."
              runbook_url: docs/how-to/runbook.md#deskfleettasksfailing

  - name: spending adds up over models and projects
    interval: 1m
    input_series:
      - series: deskfleet_cost_usd_total{job="deskfleet", model="a", project="x"}
        values: 0+1x30
      - series: deskfleet_cost_usd_total{job="deskfleet", model="b", project="y"}
        values: 0+1x30
    alert_rule_test:
      - {alertname: DeskfleetSpendingFast, eval_time: 5m}
      - alertname: DeskfleetSpendingFast
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: deskfleet, severity: warning}
            exp_annotations:
              summary: "The fleet is spending $120 an hour."
              runbook_url: docs/how-to/runbook.md#deskfleetspendingfast

  - name: spending does not add up over controllers
    interval: 1m
    input_series:
      - series: deskfleet_cost_usd_total{job="deskfleet", model="a", instance="one"}
        values: 0+1x30
      - series: deskfleet_cost_usd_total{job="deskfleet", model="a", instance="two"}
        values: 0+1x30
    alert_rule_test:
      - {alertname: DeskfleetSpendingFast, eval_time: 30m}

  - name: a new controller's totals are not new spending
    interval: 1m
    input_series:
      - series: deskfleet_cost_usd_total{job="deskfleet", model="a", instance="one"}
        values: 5000+1x10 stale
      - series: deskfleet_cost_usd_total{job="deskfleet", model="a", instance="two"}
        values: _x11 5011+1x20
    alert_rule_test:
      - {alertname: DeskfleetSpendingFast, eval_time: 18m}
      - {alertname: DeskfleetSpendingFast, eval_time: 30m}

  - name: a project's budget runs low, and the day turns
    interval: 1m
    input_series:
      - series: deskfleet_daily_budget_usd{job="deskfleet", scope="project", project="sales"}
        values: 100x30
      - series: deskfleet_daily_budget_left_usd{job="deskfleet", scope="project", project="sales"}
        values: 11x9 5x9 100x9
    alert_rule_test:
      - {alertname: DeskfleetBudgetNearlyGone, eval_time: 9m}
      - {alertname: DeskfleetBudgetNearlyGone, eval_time: 25m}
      - alertname: DeskfleetBudgetNearlyGone
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: deskfleet, severity: warning, scope: project, project: sales}
            exp_annotations:
              summary: "5% of the daily budget of sales is left."
              runbook_url: docs/how-to/runbook.md#deskfleetbudgetnearlygone

  - name: the fleet's budget is gone
    interval: 1m
    input_series:
      - series: deskfleet_daily_budget_usd{job="deskfleet", scope="fleet"}
        values: 100x5
      - series: deskfleet_daily_budget_left_usd{job="deskfleet", scope="fleet"}
        values: 0x5
    alert_rule_test:
      - alertname: DeskfleetBudgetNearlyGone
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: deskfleet, severity: warning, scope: fleet}
            exp_annotations:
              summary: "0% of the daily budget of the fleet is left."
              runbook_url: docs/how-to/runbook.md#deskfleetbudgetnearlygone

  - name: an account problem is named, once for two controllers
    interval: 1m
    input_series:
      - series: deskfleet_holds{job="deskfleet", scope="fleet", kind="no_credit", instance="one"}
        values: 0x4 1x9 0x5
      - series: deskfleet_holds{job="deskfleet", scope="fleet", kind="no_credit", instance="two"}
        values: 0x4 1x9 0x5
      - series: deskfleet_holds{job="deskfleet", scope="fleet", kind="manual", instance="one"}
        values: 1x20
    alert_rule_test:
      - {alertname: DeskfleetAccountProblem, eval_time: 4m}
      - {alertname: DeskfleetAccountProblem, eval_time: 16m}
      - alertname: DeskfleetAccountProblem
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: deskfleet, severity: critical, cause: no_credit, kind: no_credit, scope: fleet}
            exp_annotations:
              summary: "The fleet is paused by a problem with the model's account: no_credit."
              runbook_url: docs/how-to/runbook.md#deskfleetaccountproblem

  - name: the file store fails for a moment, and a model stays forbidden
    interval: 1m
    input_series:
      - series: deskfleet_holds{job="deskfleet", scope="fleet", kind="file_store"}
        values: 0 1 1 0x17
      - series: deskfleet_holds{job="deskfleet", scope="model", kind="forbidden"}
        values: 0x9 1x10
    alert_rule_test:
      - {alertname: DeskfleetFleetOrModelHeld, eval_time: 2m}
      - {alertname: DeskfleetFleetOrModelHeld, eval_time: 9m}
      - {alertname: DeskfleetAccountProblem, eval_time: 18m}
      - alertname: DeskfleetFleetOrModelHeld
        eval_time: 18m
        exp_alerts:
          - exp_labels: {job: deskfleet, severity: critical, kind: forbidden, scope: model}
            exp_annotations:
              summary: "A model is on hold: forbidden."
              runbook_url: docs/how-to/runbook.md#deskfleetfleetormodelheld

  - name: a pause by hand is left for an hour
    interval: 1m
    input_series:
      - series: deskfleet_holds{job="deskfleet", scope="fleet", kind="manual"}
        values: 1x70
    alert_rule_test:
      - {alertname: DeskfleetLeftPaused, eval_time: 55m}
      - alertname: DeskfleetLeftPaused
        eval_time: 65m
        exp_alerts:
          - exp_labels: {job: deskfleet, severity: warning}
            exp_annotations:
              summary: "The fleet was paused by hand over an hour ago."
              runbook_url: docs/how-to/runbook.md#deskfleetleftpaused

  - name: a restored store waits for a person, and is no account problem
    interval: 1m
    input_series:
      - series: deskfleet_holds{job="deskfleet", scope="fleet", kind="restored"}
        values: 1x30
    alert_rule_test:
      - {alertname: DeskfleetAccountProblem, eval_time: 20m}
      - {alertname: DeskfleetRestoreUndecided, eval_time: 10m}
      - alertname: DeskfleetRestoreUndecided
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: deskfleet, severity: critical, kind: restored, scope: fleet}
            exp_annotations:
              summary: The fleet was restored from a backup, and starts nothing until a person decides.
              runbook_url: docs/how-to/runbook.md#deskfleetrestoreundecided

  - name: a webhook fails for a moment, and later one message fails at every try
    interval: 1m
    input_series:
      - series: deskfleet_errors_total{job="deskfleet", source="webhook", kind="not_delivered"}
        values: 0x9 3x189 7x2 8x9 9x29 10x59 11x60
    alert_rule_test:
      - {alertname: DeskfleetWebhookFailing, eval_time: 65m}
      - {alertname: DeskfleetWebhookFailing, eval_time: 110m}
      - alertname: DeskfleetWebhookFailing
        eval_time: 295m
        exp_alerts:
          - exp_labels: {job: deskfleet, severity: warning}
            exp_annotations:
              summary: A webhook keeps failing. Its messages are dropped after 26 hours.
              runbook_url: docs/how-to/runbook.md#deskfleetwebhookfailing

  - name: a run of failures holds a batch
    interval: 1m
    input_series:
      - series: deskfleet_holds{job="deskfleet", scope="batch", kind="failures"}
        values: 0x9 1x10
      - series: deskfleet_holds{job="deskfleet", scope="batch", kind="manual"}
        values: 7x20
    alert_rule_test:
      - {alertname: DeskfleetBatchHeld, eval_time: 9m}
      - alertname: DeskfleetBatchHeld
        eval_time: 18m
        exp_alerts:
          - exp_labels: {job: deskfleet, severity: warning, cause: failures, kind: failures, scope: batch}
            exp_annotations:
              summary: "A batch is on hold: failures."
              runbook_url: docs/how-to/runbook.md#deskfleetbatchheld

  - name: held logins fire one alert for two controllers, until the password is corrected
    interval: 1m
    input_series:
      - series: deskfleet_holds{job="deskfleet", scope="login", kind="lockout", instance="one"}
        values: 0x4 3x29 0x5
      - series: deskfleet_holds{job="deskfleet", scope="login", kind="lockout", instance="two"}
        values: 0x4 3x29 0x5
      - series: deskfleet_queued_tasks{job="deskfleet", cause="lockout"}
        values: 0x4 50x29 0x5
      - series: deskfleet_queued_tasks{job="deskfleet", cause="pods"}
        values: 0x40
      - series: deskfleet_steps_total{job="deskfleet"}
        values: 0x40
    alert_rule_test:
      - {alertname: DeskfleetLoginHeld, eval_time: 8m}
      - {alertname: DeskfleetLoginHeld, eval_time: 36m}
      - {alertname: DeskfleetBatchHeld, eval_time: 30m}
      - {alertname: DeskfleetAccountProblem, eval_time: 30m}
      - {alertname: DeskfleetQueueStalled, eval_time: 30m}
      - alertname: DeskfleetLoginHeld
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: deskfleet, severity: warning, kind: lockout, scope: login}
            exp_annotations:
              summary: A login is on hold, because its sign-ins did not work or its machine cannot be used.
              runbook_url: docs/how-to/runbook.md#deskfleetloginheld

  - name: a queue behind a long sign-in has not stalled
    interval: 1m
    input_series:
      - series: deskfleet_queued_tasks{job="deskfleet", cause="login"}
        values: 500x40
      - series: deskfleet_queued_tasks{job="deskfleet", cause="pods"}
        values: 0x40
      - series: deskfleet_holds{job="deskfleet", scope="login", kind="lockout"}
        values: 0x40
      - series: deskfleet_steps_total{job="deskfleet"}
        values: 0x40
    alert_rule_test:
      - {alertname: DeskfleetQueueStalled, eval_time: 40m}
      - {alertname: DeskfleetLoginHeld, eval_time: 40m}

  - name: a long queue moves, then stalls
    interval: 1m
    input_series:
      - series: deskfleet_queued_tasks{job="deskfleet", cause="pods"}
        values: 500x60
      - series: deskfleet_steps_total{job="deskfleet"}
        values: 0+10x29 290x30
    alert_rule_test:
      - {alertname: DeskfleetQueueStalled, eval_time: 29m}
      - alertname: DeskfleetQueueStalled
        eval_time: 58m
        exp_alerts:
          - exp_labels: {job: deskfleet, severity: critical}
            exp_annotations:
              summary: "500 tasks are queued, and the fleet takes no steps."
              runbook_url: docs/how-to/runbook.md#deskfleetqueuestalled

  - name: an idle fleet gets work, and starts on it
    interval: 1m
    input_series:
      - series: deskfleet_queued_tasks{job="deskfleet", cause="pods"}
        values: 0x29 500x30
      - series: deskfleet_steps_total{job="deskfleet"}
        values: 0x33 10+10x26
    alert_rule_test:
      - {alertname: DeskfleetQueueStalled, eval_time: 29m}
      - {alertname: DeskfleetQueueStalled, eval_time: 33m}
      - {alertname: DeskfleetQueueStalled, eval_time: 45m}

  - name: a paused queue has not stalled
    interval: 1m
    input_series:
      - series: deskfleet_queued_tasks{job="deskfleet", cause="manual"}
        values: 500x40
      - series: deskfleet_queued_tasks{job="deskfleet", cause="pods"}
        values: 0x40
      - series: deskfleet_steps_total{job="deskfleet"}
        values: 0x40
    alert_rule_test:
      - {alertname: DeskfleetQueueStalled, eval_time: 40m}

  - name: the cache works, then stops
    interval: 1m
    input_series:
      - series: deskfleet_tokens_total{job="deskfleet", kind="cache_read"}
        values: 0+900x29 26200+100x30
      - series: deskfleet_tokens_total{job="deskfleet", kind="cache_write"}
        values: 0+100x29 3800+900x30
      - series: deskfleet_tokens_total{job="deskfleet", kind="output"}
        values: 0+9000x60
      - series: deskfleet_steps_total{job="deskfleet"}
        values: 0+20x60
      - series: deskfleet_tasks_total{job="deskfleet", status="succeeded"}
        values: 0+1x60
    alert_rule_test:
      - {alertname: DeskfleetCacheHitsCollapsed, eval_time: 29m}
      - alertname: DeskfleetCacheHitsCollapsed
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: deskfleet, severity: warning}
            exp_annotations:
              summary: "Only 10% of prompt tokens come from the cache."
              runbook_url: docs/how-to/runbook.md#deskfleetcachehitscollapsed

  - name: long rows are replayed, and the model only gives each one's output
    interval: 1m
    input_series:
      - series: deskfleet_tokens_total{job="deskfleet", kind="cache_read"}
        values: 0x60
      - series: deskfleet_tokens_total{job="deskfleet", kind="cache_write"}
        values: 0+900x60
      - series: deskfleet_steps_total{job="deskfleet"}
        values: 0+100x60
      - series: deskfleet_replayed_steps_total{job="deskfleet"}
        values: 0+90x60
      - series: deskfleet_tasks_total{job="deskfleet", status="succeeded"}
        values: 0+10x60
    alert_rule_test:
      - {alertname: DeskfleetCacheHitsCollapsed, eval_time: 40m}

  - name: short tasks have nothing to read from the cache
    interval: 1m
    input_series:
      - series: deskfleet_tokens_total{job="deskfleet", kind="cache_read"}
        values: 0x60
      - series: deskfleet_tokens_total{job="deskfleet", kind="cache_write"}
        values: 0+900x60
      - series: deskfleet_tokens_total{job="deskfleet", kind="output"}
        values: 0+9000x60
      - series: deskfleet_steps_total{job="deskfleet"}
        values: 0+20x60
      - series: deskfleet_tasks_total{job="deskfleet", status="succeeded"}
        values: 0+10x60
    alert_rule_test:
      - {alertname: DeskfleetCacheHitsCollapsed, eval_time: 40m}

  - name: a few steps say nothing of the cache
    interval: 1m
    input_series:
      - series: deskfleet_tokens_total{job="deskfleet", kind="cache_read"}
        values: 0x60
      - series: deskfleet_tokens_total{job="deskfleet", kind="cache_write"}
        values: 0+900x60
      - series: deskfleet_tokens_total{job="deskfleet", kind="output"}
        values: 0+9000x60
      - series: deskfleet_steps_total{job="deskfleet"}
        values: 0+1x60
      - series: deskfleet_tasks_total{job="deskfleet", status="succeeded"}
        values: 0x60
    alert_rule_test:
      - {alertname: DeskfleetCacheHitsCollapsed, eval_time: 40m}

  - name: a routine is learned, then withdrawn, as two controllers tell it
    interval: 1m
    input_series:
      - series: deskfleet_routine_changes_total{job="deskfleet", instance="one", change="learned"}
        values: 0x4 1x90
      - series: deskfleet_routine_changes_total{job="deskfleet", instance="one", change="withdrawn"}
        values: 2x19 3x75
      - series: deskfleet_routine_changes_total{job="deskfleet", instance="two", change="withdrawn"}
        values: 2x19 3x75
    alert_rule_test:
      - {alertname: DeskfleetRoutineWithdrawn, eval_time: 15m}
      - {alertname: DeskfleetRoutineWithdrawn, eval_time: 85m}
      - alertname: DeskfleetRoutineWithdrawn
        eval_time: 21m
        exp_alerts:
          - exp_labels: {job: deskfleet, severity: warning}
            exp_annotations:
              summary: "A routine was withdrawn, and its job's rows go to the model."
              runbook_url: docs/how-to/runbook.md#deskfleetroutinewithdrawn

  - name: the pool reports a problem
    interval: 1m
    input_series:
      - series: deskfleet_pool_problem{job="deskfleet"}
        values: 0x9 1x20
    alert_rule_test:
      - {alertname: DeskfleetPodsNotStarting, eval_time: 15m}
      - alertname: DeskfleetPodsNotStarting
        eval_time: 21m
        exp_alerts:
          - exp_labels: {job: deskfleet, severity: critical}
            exp_annotations:
              summary: "Pods are wanted, and do not start."
              runbook_url: docs/how-to/runbook.md#deskfleetpodsnotstarting

  - name: tasks wait for a pool that was removed
    interval: 1m
    input_series:
      - series: deskfleet_holds{job="deskfleet", scope="pool", kind="no_pods"}
        values: 0x9 1x20
    alert_rule_test:
      - {alertname: DeskfleetPodsNotStarting, eval_time: 15m}
      - {alertname: DeskfleetBatchHeld, eval_time: 22m}
      - alertname: DeskfleetPodsNotStarting
        eval_time: 22m
        exp_alerts:
          - exp_labels: {job: deskfleet, severity: critical, scope: pool, kind: no_pods}
            exp_annotations:
              summary: "Pods are wanted, and do not start."
              runbook_url: docs/how-to/runbook.md#deskfleetpodsnotstarting

  - name: pods start, then stay pending
    interval: 1m
    input_series:
      - series: deskfleet_pool_problem{job="deskfleet"}
        values: 0x60
      - series: deskfleet_pods{job="deskfleet", state="starting"}
        values: 3x60
      - series: deskfleet_pod_start_seconds_count{job="deskfleet"}
        values: 0+2x29 58x30
    alert_rule_test:
      - {alertname: DeskfleetPodsNotStarting, eval_time: 29m}
      - alertname: DeskfleetPodsNotStarting
        eval_time: 55m
        exp_alerts:
          - exp_labels: {job: deskfleet, severity: critical}
            exp_annotations:
              summary: "Pods are wanted, and do not start."
              runbook_url: docs/how-to/runbook.md#deskfleetpodsnotstarting

  - name: no pod is new, and some are always between two tasks
    interval: 1m
    input_series:
      - series: deskfleet_pods{job="deskfleet", state="starting"}
        values: 3x60
      - series: deskfleet_pod_start_seconds_count{job="deskfleet"}
        values: 10x60
      - series: deskfleet_pod_reuses_total{job="deskfleet"}
        values: 0+5x60
    alert_rule_test:
      - {alertname: DeskfleetPodsNotStarting, eval_time: 55m}

  - name: the broker restarts, then stays away
    interval: 1m
    input_series:
      - series: deskfleet_broker_problem{job="deskfleet"}
        values: 0 1 1 0x6 1x10
    alert_rule_test:
      - {alertname: DeskfleetBrokerUnreachable, eval_time: 2m}
      - {alertname: DeskfleetBrokerUnreachable, eval_time: 8m}
      - alertname: DeskfleetBrokerUnreachable
        eval_time: 17m
        exp_alerts:
          - exp_labels: {job: deskfleet, severity: critical}
            exp_annotations:
              summary: "The controller cannot use the broker."
              runbook_url: docs/how-to/runbook.md#deskfleetbrokerunreachable

  - name: an approval waits, and is answered
    interval: 1m
    input_series:
      - series: deskfleet_approval_oldest_seconds{job="deskfleet"}
        values: 0+60x7 0x3
    alert_rule_test:
      - {alertname: DeskfleetApprovalsWaiting, eval_time: 4m}
      - {alertname: DeskfleetApprovalsWaiting, eval_time: 9m}
      - alertname: DeskfleetApprovalsWaiting
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: deskfleet, severity: warning}
            exp_annotations:
              summary: "An approval has waited for 6m 0s."
              runbook_url: docs/how-to/runbook.md#deskfleetapprovalswaiting

  - name: one controller goes, then the other
    interval: 1m
    input_series:
      - series: deskfleet_steps_total{job="deskfleet", instance="one"}
        values: 0x4 stale
      - series: deskfleet_steps_total{job="deskfleet", instance="two"}
        values: 0x19 stale
    alert_rule_test:
      - {alertname: DeskfleetMetricsAbsent, eval_time: 15m}
      - {alertname: DeskfleetMetricsAbsent, eval_time: 23m}
      - alertname: DeskfleetMetricsAbsent
        eval_time: 26m
        exp_alerts:
          - exp_labels: {job: deskfleet, severity: critical}
            exp_annotations:
              summary: "No controller gives metrics, so no other alert can fire."
              runbook_url: docs/how-to/runbook.md#deskfleetmetricsabsent
