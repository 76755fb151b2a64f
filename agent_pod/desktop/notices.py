"""What the model is yet to be told. It leaves with the next answer to the agent."""

from agent_pod.desktop_protocol.interface import MAX_NOTICES, Notice, NoticeKind

_DETAIL_CHARS = 1000


class Notices:
    def __init__(self) -> None:
        self._waiting: list[Notice] = []

    def add(self, kind: NoticeKind, detail: str = "") -> None:
        # A page's text may hold half of a surrogate pair, which cannot be sent.
        notice = Notice(kind=kind, detail=detail[:_DETAIL_CHARS].encode(errors="replace").decode())
        if notice not in self._waiting:
            self._waiting = [*self._waiting, notice][-MAX_NOTICES:]

    def withdraw(self, kind: NoticeKind, detail: str) -> None:
        """It is out of date before the model has heard of it."""
        self._waiting = [n for n in self._waiting if (n.kind, n.detail) != (kind, detail)]

    def take(self) -> list[Notice]:
        taken, self._waiting = self._waiting, []
        return taken
