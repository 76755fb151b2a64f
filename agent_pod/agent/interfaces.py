"""What an attempt and its drivers know of each other.

A driver chooses the actions. The attempt gives it permits, keeps its record and checks its work.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from agent_pod.agent.clocks import TaskClock
from agent_pod.desktop_protocol.interface import SignInState
from deskfleet.errors import DeskfleetError
from deskfleet.schema.pod_protocol import Call, Ending, ErrorKind
from deskfleet.schema.record import ActionRecord, Decision, EventKind, Step
from deskfleet.schema.routine import HandOver

Use = Literal["typed", "shell", "owner"]
"""Of a secret: by the driver, or in a command of the task's owner."""
CommandVerdict = Literal["proved", "answered", "not_tried"]
"""On the secrets of such a command. One that has only `answered` seems to have got in. If its host
was down, they were `not_tried`."""


class OverBudgetError(DeskfleetError):
    """No further model call fits in a budget. The text says which."""


class GivenBackError(DeskfleetError):
    """A hold stops the calls of an attempt that has not acted. The text names the hold."""


class LookAgainError(DeskfleetError):
    """The secret was not used, since the screen is no longer as it was. The text is the model's."""


class SignInError(DeskfleetError):
    """The attempt cannot sign in, and ends."""

    def __init__(self, ending: Ending) -> None:
        super().__init__(ending.message)
        self.ending = ending


class SignIn:
    """Hears of each use of a secret, by any tool or command. This one lets all go ahead."""

    user: str | None = None
    """The login's name, if its account defines logins."""
    guarded: Sequence[str] = ()
    """The secrets that sign in."""
    is_all_there_is = False
    """The driver runs only in order to sign in."""

    @property
    def may_be_under_way(self) -> bool:
        return False

    async def before_setup(self) -> None:
        pass

    async def page(self) -> SignInState:
        """Where the browser stands, if a sign-in may be under way."""
        return SignInState.UNKNOWN

    async def is_asked_for(self) -> bool:
        """Whether the browser shows its account's sign-in now."""
        return False

    async def before_using(self, names: Sequence[str], use: Use) -> None:
        """Wait until they may be used, and their codes are known.

        Raises SecretRefusedError, LookAgainError or SignInError.
        """

    async def after_call(self) -> bool:
        """Whether the driver was only to sign in, and has."""
        return False

    async def after_command(self, verdict: CommandVerdict) -> None:
        pass


@dataclass(frozen=True)
class Permit:
    index: int
    max_tokens: int
    others_succeeded: bool = False
    """Another call to the model has got through since this attempt's failed one began."""


class Driver(Protocol):
    """Does a task by sending actions through the attempt's pipeline."""

    async def run(self, complaint: str | None = None) -> Ending:
        """Work until the task seems done, which is an ending with no reason, or has failed.

        If the check then fails, this is called again with its `complaint`, and carries on.
        """


class Attempt(Protocol):
    """The running attempt, as its controller keeps it.

    Calls that wait last through a controller outage, and stop the task's clock meanwhile.
    The pod ends a timed-out, cancelled or lost attempt by cancelling its driver.
    """

    denials: list[str]
    """A sentence for each request that a person denied, or that nobody answered."""

    clock: TaskClock
    """What counts against `timeout_s`."""

    async def permit(
        self, prompt_tokens: int, uncached_tokens: int, max_tokens: int, *, after_failure: bool
    ) -> Permit:
        """Wait for permission to call the model once. Raises OverBudgetError or GivenBackError."""

    def next_step_index(self) -> int:
        """Counts from 1, whichever driver takes the step."""

    def note_call(self, call: Call) -> None:
        """Each `note_` goes out with the next `permit`, `flush` or the ending."""

    def note_step(self, step: Step) -> None: ...

    def note_event(self, kind: EventKind, text: str) -> None: ...

    def note_error(self, kind: ErrorKind) -> None: ...

    def advise(self, sentence: str) -> None:
        """Tell the task's owner, in its result, how to allow something that was refused."""

    def note_screenshot(self, png: bytes) -> str:
        """Start storing a screenshot, and give its digest."""

    async def flush(self, *, acting: bool = False) -> None:
        """Store what was noted. With `acting`, commit `acted` in the same request."""

    async def clear_to_act(self, *, changes: bool) -> bool:
        """Await this right before each action. Free when there is nothing to wait for.

        Returns once the lease holds and, if the action `changes` something, `acted` is committed.
        False means that a person has used the desktop since the driver last saw it: do not act.
        """

    async def ask(
        self, text: str, *, action: ActionRecord | None, png: bytes | None, question: bool = False
    ) -> Decision:
        """Wait for a person to approve, deny or answer."""

    def void_approval(self, why: str) -> None:
        """Record that the action that was last approved was not done."""


class ReplayedAttempt(Attempt, Protocol):
    async def hand_over(self, stop: HandOver) -> None:
        """Tell the fleet at once that a replay has stopped, and why."""

    def replay_stop(self) -> HandOver | None:
        """Why a replay must take no further action, whatever the page shows."""
