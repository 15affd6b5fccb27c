"""The words that the page and the terminal both show for an exchange."""

from agent.transcript import Exchange
from doctor.models.decoding import Finish


def thought_text(exchange: Exchange) -> str:
    if not exchange.rationale:
        return "This turn needs no reasoning." if exchange.reply else "…"
    return "\n".join(
        f"{hop.label}: {hop.question}" + (f"\n→ {hop.answer}" if hop.answer else "")
        for hop in exchange.rationale
    )


def reply_text(exchange: Exchange) -> str:
    cut = " … [stopped at the length limit]" if exchange.finish == Finish.LENGTH else ""
    return exchange.reply + cut
