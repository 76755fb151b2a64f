"""Does a night's work get done, each row once and right, with nobody there?

    python -m benchmarks.overnight --folder DIR [--rows 10000] [--minutes 120] [--pods 4] [--seed 1]

Method. `deskfleet serve` runs real desktops, with real PostgreSQL and RabbitMQ, and otherwise its
default settings. The job enters purchase orders in Django's admin, behind a password and
django-otp's one-use code. It has a `key`, an `account`, an `already_done` and a `check`. Whenever
few rows are left, `deskfleet submit` sends two CSV files at once. They overlap each other, and rows
that are queued, running and done. The application takes any order twice, and its own database
judges the run. Nobody resumes, retries, approves or settles anything.

A script plays the model, from what each request shows it. It answers at once, and dollars are the
stand-in's estimates. "By the model alone" prices every row as the cheapest that the script did
from start to end.

Faults are spread over the rows' progress, and may overlap. Every kind comes in each 500 rows, and
three times in a shorter run. The seed fixes their order and lengths. `faults` says what each does,
and how it is seen to have bitten.

CPU is counted by cgroups, so it needs root. It includes every start, fault and idle minute. The
folder must be one that the user `nobody` can reach, for PostgreSQL.

Ctrl-C, SIGTERM and --minutes stop the run once its faults have ended and no row is running or in
doubt, which can take a few hundred rows if a later file has taken such a row over. It then reports
on the rows so far. A second signal stops it at once, with no report. The same command carries on,
also after SIGKILL, and --minutes counts from each start. The exit status is 1 if the promise is
broken.

To read the code, start at `run`.
"""
