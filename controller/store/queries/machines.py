"""Remote machines: which are in use, and which have leftovers."""

from collections.abc import Collection

from sqlalchemy import bindparam, select, union, update

from controller.store.records import select_for
from controller.store.schema import LEASE_HAS_MACHINE, Machine, MachineRow, leases, machines
from controller.store.transaction import Transaction

_ON_HOST = select(machines).filter_by(host=bindparam("host"))
_LEASED = select(leases.c.machine).where(LEASE_HAS_MACHINE)
_IN_USE = union(
    select_for(Machine, machines).where(machines.c.name.in_(_LEASED)),
    select_for(Machine, machines).where(machines.c.taken_until > bindparam("now")),
)


def on_host(tx: Transaction, host: str) -> list[MachineRow]:
    return tx.all(MachineRow, _ON_HOST, {"host": host})


def get(tx: Transaction, name: str) -> MachineRow:
    return tx.one(MachineRow, select(machines).filter_by(name=name))


def in_use(tx: Transaction) -> list[Machine]:
    """By a running attempt, or by a lost one whose pod may not have stopped yet."""
    return tx.all(Machine, _IN_USE, {"now": tx.now})


def put(tx: Transaction, machine: Machine) -> None:
    """What is known of it stays."""
    tx.upsert(machines, [vars(machine)], replace=("is_apart",))


def change(tx: Transaction, names: Collection[str], **columns: object) -> None:
    tx.run(update(machines).where(machines.c.name.in_(names)).values(**columns))


def mark_all(tx: Transaction, leftovers: str) -> None:
    tx.run(update(machines).values(leftovers=leftovers))
