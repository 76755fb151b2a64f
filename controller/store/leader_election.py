"""Work that one controller at a time does for the whole fleet."""

from sqlalchemy import delete, select

from controller.store.schema import duties
from controller.store.transaction import Transaction


def try_to_lead(tx: Transaction, name: str, holder: str, term_s: float) -> bool:
    """Take or extend a duty, unless another controller's term is still running."""
    duty = tx.first(select(duties).where(duties.c.name == name))
    if duty is not None and duty.holder != holder and duty.until > tx.now:
        return False
    row = {"name": name, "holder": holder, "until": tx.now + term_s}
    tx.upsert(duties, [row], replace=("holder", "until"))
    return True


def step_down(tx: Transaction, holder: str) -> None:
    tx.run(delete(duties).where(duties.c.holder == holder))
