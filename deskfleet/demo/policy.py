"""A stand-in policy that does the demo's tasks from the screenshots alone.

`python -m deskfleet.demo.policy --port 8787` serves a stand-in with this policy.
"""

import typer

from deskfleet.demo.invoices import Invoice
from deskfleet.demo.screenshot_reader import FormField, find_form, read_receipt
from deskfleet.standin import Conversation, Reply, click, computer, key, look_only, type_text
from deskfleet.standin.command_line import Host, Latency, Port, serve_policy
from deskfleet.standin.scripting.replies import Answer, ToolCall, give_up, screenshot

_MAX_WAITS = 4
# From what a pod tells the model when a routine hands a row over.
_HANDED_OVER, _NOTHING_SUBMITTED = "</routine_log>", "</routine_log>\nNothing has been submitted."


def enter_invoice(conversation: Conversation) -> Answer:
    if not (invoice := Invoice.named_in(conversation.task)):
        return look_only(conversation)
    if not conversation.screen:
        return screenshot()
    screen = conversation.screen.open()
    if receipt := read_receipt(screen):
        return Reply(
            text=f"{invoice.number} is saved. Its receipt number is {receipt}.",
            thinking="The page shows a receipt, so the invoice is in.",
        )

    done = [outcome for outcome in conversation.history if not outcome.is_error]
    is_handed_over = _HANDED_OVER in conversation.task
    may_be_saved = is_handed_over and _NOTHING_SUBMITTED not in conversation.task
    if not may_be_saved and (form := find_form(screen)):
        typed = [outcome.input["text"] for outcome in done if outcome.name == "type"]
        values = {name: text for name, text in vars(invoice).items() if text not in typed}
        top_down = sorted(form.fields.items(), key=lambda item: item[1].point[1])
        # This policy cannot read what a routine entered, so it types over it.
        left = [(values[n], f) for n, f in top_down if n in values]
        if left := [(text, field) for text, field in left if is_handed_over or not field.filled]:
            return Reply(
                [call for text, field in left for call in _fill(field, text)],
                thinking=f"The form is open, with {len(left)} fields to fill in.",
            )
        saved = any(outcome.input.get("coordinate") == list(form.save) for outcome in done)
        if not saved and all(field.filled for field in form.fields.values()):
            return Reply([click(*form.save)], thinking="Every field is filled in. Time to save.")

    # Typing or saving again could enter the invoice twice.
    if sum(outcome.name == "wait" for outcome in done) < _MAX_WAITS:
        return Reply(
            [computer("wait", duration=1), screenshot()],
            thinking="The screen does not show what it should. It may still be loading.",
        )
    return give_up("The screen does not show what the last actions should bring.")


def _fill(field: FormField, text: str) -> list[ToolCall]:
    select_all = [key("ctrl+a")] if field.filled else []
    return [click(*field.point), *select_all, type_text(text)]


def main(host: Host = "127.0.0.1", port: Port = 8787, latency_s: Latency = 0) -> None:
    """Serve a stand-in for the model that does the demo's tasks."""
    serve_policy(enter_invoice, host, port, latency_s)


if __name__ == "__main__":
    typer.run(main)
