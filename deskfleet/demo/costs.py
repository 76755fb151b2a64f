"""What a row of the demo cost, by who did it."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from deskfleet.schema.result import Result, Status


def cost_lines(results: Sequence[Result], *, live: bool) -> Iterator[str]:
    """The mean of the succeeded rows in each group that has any."""
    model = "Claude" if live else "the stand-in"
    done = [each for each in results if each.status is Status.SUCCEEDED]
    replayed = [each for each in done if each.replayed_steps]
    groups = {
        f"By {model}": [each for each in done if not each.replayed_steps],
        "Partly replayed": [each for each in replayed if each.replayed_steps < each.steps],
        "Replayed": [each for each in replayed if each.replayed_steps == each.steps],
    }
    if done:
        yield "Cost a row:" if live else "Simulated cost a row:"
    for name, rows in groups.items():
        if rows:
            cost = fmean(each.cost_usd for each in rows)
            yield f"  {name:<16} ${cost:.4f}  ({len(rows):,} of {len(done):,})"
    if done and not replayed:
        yield "No row was replayed. A routine is learned from the first few, and does the rest."
