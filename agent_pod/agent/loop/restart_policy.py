"""Decides when a new conversation should take the place of the present one.

Every call pays to read the history again, so the cost of a long conversation grows with the square
of its length. A restart ends that for a fixed price, but is wasted if the task ends soon after,
and nobody knows when it will. So, as with renting against buying, a restart waits until the history
has cost several times its price, and until that price is small beside what the task has cost.
"""

from agent_pod.agent.model.conversation import Conversation
from deskfleet.schema.models import ModelSpec
from deskfleet.schema.result import Tokens

_RENT_BEFORE_RESTART = 3
_MAX_WASTED_SHARE = 0.04
_NOTES_TOKENS = 600
_LOG_TOKENS = 400
# The rest is room for the turn that asks for notes.
_NEAR_LIMIT = 0.75
_AT_LIMIT = 0.98


def fullness(conversation: Conversation) -> tuple[float, str]:
    """The largest share that the next request takes of any of the API's limits, and its name."""
    model = conversation.preamble.model
    return max(
        (conversation.size_bytes / model.request_bytes, "request size"),
        (conversation.images / model.max_images, "images"),
        (conversation.likely_tokens / model.context_tokens, "context"),
    )


def passed_limit(conversation: Conversation) -> str | None:
    """Why even a request for notes would be refused."""
    share, limit = fullness(conversation)
    return f"The history passed the limit on {limit}." if share > _AT_LIMIT else None


class RestartPolicy:
    def __init__(self, model: ModelSpec, screens_tokens: int) -> None:
        """`screens_tokens` is the size of the screens that a new conversation starts with."""
        self._model = model
        self._carried_tokens = screens_tokens + _NOTES_TOKENS + _LOG_TOKENS
        self._spent_usd = 0.0
        self._rent_usd = 0.0
        self._first_prompt: int | None = None
        self._last_prompt = 0
        self._reread_usd = 0.0
        """What the last call paid for each token that had been sent before."""

    def restarted(self) -> None:
        self._rent_usd, self._first_prompt, self._last_prompt = 0, None, 0

    def count(self, tokens: Tokens) -> None:
        self._spent_usd += self._model.cost(tokens)
        if self._first_prompt is None:
            self._first_prompt = tokens.prompt
        prices = self._model.prices_at(tokens.prompt)
        # Behind a gateway that drops the cache markers, history costs many times more.
        cached = tokens.prompt > tokens.input
        self._reread_usd = (prices.cache_read if cached else prices.input) / 1e6
        self._rent_usd += max(0, self._last_prompt - self._first_prompt) * self._reread_usd
        self._last_prompt = tokens.prompt

    def reason(self, conversation: Conversation, replies_left: int) -> str | None:
        """Why to ask for notes now, if it is time to."""
        # Notes take a reply, and a conversation that has barely begun has nothing to shed.
        if replies_left < 2 or conversation.replies < 2:
            return None
        share, limit = fullness(conversation)
        if share > _NEAR_LIMIT:
            return f"The history neared the limit on {limit}."

        size = conversation.likely_tokens
        fresh_size = conversation.preamble.size.likely_tokens + self._carried_tokens
        tier = self._model.long_prompt
        if tier and fresh_size * 2 < tier.above_tokens < size / _NEAR_LIMIT:
            return "The history neared the size at which prices rise."

        price = size * self._reread_usd + self._model.cost(
            Tokens(output=_NOTES_TOKENS, cache_write=self._carried_tokens)
        )
        most_saved = (size - fresh_size) * self._reread_usd * (replies_left - 1)
        worth_it = (
            self._rent_usd >= price * _RENT_BEFORE_RESTART
            and price <= self._spent_usd * _MAX_WASTED_SHARE
            and price < most_saved
        )
        return "The history had become expensive to read again." if worth_it else None
