"""Claims and their verdicts, as cards that wrap on a phone where a table of prose would not."""

from collections.abc import Iterable
from html import escape
from typing import NamedTuple

from IPython.display import HTML

VERDICTS = ("holds", "does not hold", "cannot be tested here")
COLOURS = dict(zip(VERDICTS, ("#2a9d5c", "#d9534f", "#8a8a8a"), strict=True))
CARD = """<p style="border-left: 5px solid {colour}; padding-left: .7em; margin: 0 0 1em">
{text}: <strong>{verdict}</strong>.<br><small><em>The paper{place}:</em> {printed}.
<em>Ours:</em> {ours}. <em>Data:</em> {data}.<br>{why}</small></p>"""


class Claim(NamedTuple):
    text: str
    printed: str
    ours: str
    data: str
    holds: bool | None  # None where it cannot be tested
    why: str
    place: str = ""  # in the paper

    @property
    def verdict(self) -> str:
        return VERDICTS[2 if self.holds is None else 0 if self.holds else 1]


def board(claims: Iterable[Claim]) -> HTML:
    def card(claim: Claim) -> str:
        cells = claim._asdict() | {
            "why": claim.why and f"{claim.why}.",
            "place": claim.place and f" ({claim.place})",
        }
        texts = {name: escape(str(value)) for name, value in cells.items()}
        return CARD.format(**texts, verdict=claim.verdict, colour=COLOURS[claim.verdict])

    return HTML("\n".join(map(card, claims)))
