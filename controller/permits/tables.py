"""The tables behind permits, budgets and holds."""

from enum import StrEnum

from sqlalchemy import BigInteger, Column, Double, Integer, Table, Text

from controller.store.tables import counter, metadata, partial_index, required


class PermitState(StrEnum):
    WAITING = "waiting"
    OPEN = "open"
    SETTLED = "settled"


# The latest permit of each running attempt: a pod makes one call at a time.
permits = Table(
    "permits",
    metadata,
    required("attempt", BigInteger, primary_key=True),
    # The `index` of its request.
    required("number", Integer),
    required("state", Text),
    required("rate_group", Text),
    required("asked_at", Double),
    # When a waiting pod was last known to be there.
    required("seen_at", Double),
    Column("granted_at", Double),
    # As asked for while it waits, then as granted.
    required("max_tokens", BigInteger),
    required("uncached_tokens", BigInteger),
    # The prompt as a full cache miss, and one token of output.
    required("prompt_usd", Double),
    required("token_usd", Double),
    # What was taken from the buckets, to be corrected by the real usage.
    required("input_estimate", Double),
    required("output_estimate", Double),
    partial_index("permits_waiting", "seen_at", where="state = 'waiting'"),
)

# A `Pace` as JSON for each group of models that share limits.
paces = Table(
    "paces",
    metadata,
    required("rate_group", Text, primary_key=True),
    required("pace", Text),
)

# Days are counted from 1970, in UTC.
spending = Table(
    "spending",
    metadata,
    required("day", Integer, primary_key=True),
    required("project", Text, primary_key=True),
    counter("cost_usd", Double),
    counter("unconfirmed_usd", Double),
)

# What a batch's finished tasks say of those to come.
histories = Table(
    "histories",
    metadata,
    required("batch", BigInteger, primary_key=True),
    # Of tasks that ran their course: how many, their costs, and the squares of their costs.
    counter("finished"),
    counter("sum_usd", Double),
    counter("sum_of_squares", Double),
    # The most that any one call needed to be permitted at all.
    counter("call_usd", Double),
    counter("failures_in_a_row", Integer),
    Column("hold_kind", Text),
    Column("hold_message", Text),
)
