"""The model's way to give a list of its output page by page, since it need not fit one reply.

The pages are kept here and not in the conversation, so they outlive it. A page has a number, so one
that is sent again replaces itself.
"""

import asyncio
import json
from itertools import chain

from pydantic import BaseModel, Field, JsonValue

from agent_pod.agent.output_rules import InvalidOutputError, OutputList, lists_in, shortened
from agent_pod.agent.tools.base import (
    Definition,
    InvalidCallError,
    Operation,
    Tool,
    ToolCall,
    ToolContext,
    ToolResult,
)
from deskfleet import limits
from deskfleet.schema.pod_protocol import Ending, ErrorKind
from deskfleet.schema.result import Reason

_DESCRIPTION = """\
Hand in one page of a list that your final JSON must hold. Use it for any list of more than about \
30 items: send up to 50 at a time, as you read them. The pages are kept for you, and are put into \
your final JSON in the order of their numbers, so write that list there as []. This does nothing \
to the desktop."""
_FIELDS = {
    "list": {
        "type": "string",
        "description": "`output` if the final JSON is itself the list; `output.invoices` if the "
        "list is under its key `invoices`. Leave it out if there is only one list.",
    },
    "page": {
        "type": "integer",
        "description": "1, 2, 3 and so on. A number that you have used replaces that page.",
    },
    "items": {"type": "array", "description": "Whole items, as the JSON Schema describes them."},
    "repeats": {
        "type": "boolean",
        "description": "True only if the source really holds items again that you have handed in.",
    },
}
_LISTS_NAMED = 20


class _Page(BaseModel):
    name: str | None = Field(default=None, alias="list")
    page: int = Field(ge=1)
    items: list[JsonValue]
    repeats: bool = False


class _Pages:
    """What has been handed in of one list."""

    def __init__(self, of: OutputList) -> None:
        self.of = of
        self.pages: list[list[JsonValue]] = []
        self.owed: set[int] = set()
        """Pages that were refused. Without them the list would be short, and look whole."""

    @property
    def items(self) -> list[JsonValue]:
        return list(chain.from_iterable(self.pages))

    def take(self, given: _Page) -> None:
        """Raises InvalidOutputError."""
        at, following = given.page - 1, len(self.pages) + 1
        self.owed.add(min(given.page, following))
        if given.page > following:
            raise InvalidOutputError(f"page {following} has to come first")
        self.of.check_items(given.items)
        if not given.repeats and (count := self._repeated(at, given.items)):
            raise InvalidOutputError(
                f"its first {count} of {len(given.items)} items have been handed in already. Send "
                "it again without them, or with `repeats` if the source holds them twice"
            )
        self.pages[at : at + 1] = [given.items]
        self.owed.remove(given.page)

    def _repeated(self, at: int, items: list[JsonValue]) -> int:
        """A model that has lost its place sends old items anew, and one that scrolls, a few."""
        texts = [*map(_json, items)]
        others = [_json(item) for page in self.pages[:at] + self.pages[at + 1 :] for item in page]
        if set(texts) <= set(others):
            return len(texts)
        earlier = others[: sum(map(len, self.pages[:at]))]
        return next((n for n in range(len(texts), 0, -1) if earlier[-n:] == texts[:n]), 0)

    def state(self) -> str:
        owed = "".join(f" Page {page} was refused, and is still owed." for page in self.owed)
        return (
            f"Items in {self.of.name}: {len(self.items)}. "
            f"Its next page is {len(self.pages) + 1}.{owed}"
        )

    def put_into(self, value: JsonValue, path: tuple[str, ...]) -> JsonValue:
        if path:
            if not isinstance(value, dict | None):
                raise InvalidOutputError(f"it has no object in which to put {self.of.name}.")
            holder = value or {}
            return holder | {path[0]: self.put_into(holder.get(path[0]), path[1:])}
        if self.owed:
            raise InvalidOutputError(
                f"page {min(self.owed)} of {self.of.name} was refused. First hand it in again, "
                "with no items if there are none."
            )
        if value not in (None, [], self.items):
            raise InvalidOutputError(
                f"{self.of.name} was handed in by the page, so write it as []. "
                f"First hand in any items that are missing. {self.state()}"
            )
        return self.items


class HandInTool(Tool):
    name = "hand_in"

    def __init__(self, context: ToolContext) -> None:
        super().__init__(context)
        self._lists = {of.name: _Pages(of) for of in lists_in(context.task.output_schema)}

    def definition(self) -> Definition:
        schema = {"properties": _FIELDS, "required": ["page", "items"]}
        return Definition.custom(self.name, _DESCRIPTION, schema | {"additionalProperties": False})

    def allows_secrets(self, call: ToolCall) -> bool:
        return True  # Nothing fills them in, and the output is judged as any other is.

    def plan(self, call: ToolCall) -> list[Operation]:
        given = call.parse(_Page)
        names = list(self._lists)
        pages = self._lists.get(given.name or (names[0] if len(names) == 1 else ""))
        if pages is None:
            raise InvalidCallError(f"`list` must be one of: {', '.join(names[:_LISTS_NAMED])}.")
        return [Operation(lambda: asyncio.to_thread(self._take, pages, given), changes=False)]

    def _take(self, pages: _Pages, given: _Page) -> ToolResult:
        try:
            pages.take(given)
        except InvalidOutputError as error:
            text = f"Nothing of page {given.page} was kept: {error}."
            return ToolResult(text, is_error=True, error_kind=ErrorKind.INVALID_CALL)
        if sum(size_of(each.items) for each in self._lists.values()) > limits.OUTPUT_BYTES:
            # Told to stop, the model might finish with the part that fits.
            message = (
                f"With {len(pages.items):,} items in {pages.of.name}, the output is longer than "
                f"{limits.OUTPUT_BYTES:,} bytes. Split the task, or have it `collect` a file."
            )
            return ToolResult(ending=Ending(reason=Reason.INVALID_OUTPUT, message=message))
        return ToolResult(f"Page {given.page} is kept. {pages.state()}")

    def progress(self) -> str:
        """For a new conversation."""
        lines = []
        for pages in self._lists.values():
            if pages.pages or pages.owed:
                last = (f" Its last item: {shortened(_json(item))}" for item in pages.items[-1:])
                lines.append(pages.state() + "".join(last))
        return "\n".join(lines)

    def merged(self, output: JsonValue) -> JsonValue:
        """The last reply's JSON with the pages in it. Raises InvalidOutputError."""
        for pages in self._lists.values():
            if pages.pages or (pages.owed and not _at(output, pages.of.path)):
                output = pages.put_into(output, pages.of.path)
        return output


def size_of(value: JsonValue) -> int:
    return len(_json(value).encode())


def _at(value: JsonValue, path: tuple[str, ...]) -> JsonValue:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _json(value: JsonValue) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True, separators=(",", ":"))


TOOL = HandInTool
