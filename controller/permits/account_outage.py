"""A problem with the account stops every call but an occasional one, which tries it again."""

from dataclasses import dataclass

from controller.store.queries.fleet_state import StateEntry
from deskfleet.schema.api import Hold, HoldKind
from deskfleet.schema.pod_protocol import AccountProblem

PROBE_EVERY_S = 30.0
_UNTRIED_S = 3 * PROBE_EVERY_S
_ADVICE = {
    AccountProblem.BAD_KEY: "The API key was refused. Set a valid ANTHROPIC_API_KEY.",
    AccountProblem.NO_CREDIT: "The account has no credit left. Add credit.",
    AccountProblem.SPEND_CAP: "The account has reached its spend cap. Raise the cap.",
    AccountProblem.FORBIDDEN: "The API key may not make this request. Check its permissions.",
}


@dataclass(frozen=True)
class AccountOutage:
    problem: str
    detail: str
    since: float
    tried_at: float

    def hold(self, now: float) -> Hold:
        said = f" The API said: {self.detail}" if self.detail else ""
        advice = _ADVICE[AccountProblem(self.problem)]
        if now > self.tried_at + _UNTRIED_S:
            advice += " Then resume the fleet: no running task is left to try again."
        return Hold(kind=HoldKind(self.problem), message=advice + said)

    def may_probe(self, now: float) -> bool:
        return now >= self.tried_at + PROBE_EVERY_S


OUTAGE = StateEntry("account_problem", AccountOutage)
