"""Who made each known source of dialogues, and on what terms, for the cards that must say so."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Credit:
    authors: str
    terms: str
    commercial: bool


CREDITS = {
    "dailydialog": Credit("DailyDialog, Li et al., IJCNLP 2017", "CC BY-NC-SA 4.0", False),
    "dream": Credit("DREAM, Sun et al., TACL 2019", "non-commercial research", False),
    "mutual": Credit("MuTual, Cui et al., ACL 2020", "not stated", False),
    "soda": Credit("SODA, Kim et al., EMNLP 2023", "CC BY 4.0", True),
    "chats": Credit("dialogue-cot's invented chats, model-labelled", "Apache-2.0", True),
}
