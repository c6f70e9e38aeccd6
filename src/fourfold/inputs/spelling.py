"""Labels as text files spell them. They are counted as text, and typed from the whole set."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from fourfold.errors import option, shown, warn
from fourfold.inputs.labels import KeyPart, Label

MISSING_WORDS = frozenset({"", "NA", "NaN", "nan", "null", "NULL", "None"})

# No leading zeros, since 007 is a code. Exponents are as numpy.savetxt writes them.
_WHOLE = re.compile(r"([+-]?(?:0|[1-9][0-9]{0,400}))(?:[.,]0{1,2}|\.0*|,0{4,})?")
_SCIENTIFIC = re.compile(r"[+-]?[0-9]\.[0-9]+[eE][+-][0-9]{2}")
_FRACTION = re.compile(
    r"[+-]?(?:(?:0|[1-9][0-9]*)?[.,][0-9]+(?:[eE][+-]?[0-9]+)?|[1-9][eE]-[0-9]+)"
)
_BOOLEANS = {"true": True, "false": False}
_LETTERS: dict[Label, Label] = {"t": True, "f": False}
# [unk] is a label as it stands.
_ONE_ITEM = re.compile(r"""\[\s*(?:"([^"\\]*)"|'([^'\\]*)'|(-?[0-9.]+|[Tt]rue|[Ff]alse))\s*\]""")


@dataclass(frozen=True)
class TextLabelRules:
    """How the cells of a text file become labels."""

    missing_words: frozenset[str] = MISSING_WORDS
    fold_case: bool = False

    def clean(self, value: KeyPart) -> str | None:
        """The text to count, or None where it is missing. A list of one label is that label."""
        if value is None:
            return None
        text = str(value).strip()
        if text[:1] == "[" and (item := _ONE_ITEM.fullmatch(text)):
            text = item[item.lastindex or 0].strip()
        return None if text in self.missing_words else self.normalised(text)

    def normalised(self, text: str) -> str:
        text = unicodedata.normalize("NFC", text)
        return text.casefold() if self.fold_case else text

    def group(self, value: KeyPart) -> str | None:
        """As `clean`. Nothing else would show that Namibia, NA, has joined the missing values."""
        key = self.clean(value)
        if key is None and isinstance(value, str) and (word := value.strip()):
            warn(
                f"The group {shown(word)} stands for a missing value, and is shown as (missing). "
                f"If it is a name, set {option('not_missing', word)}."
            )
        return key

    def spelling_of(self, label: Label) -> str:
        """The text of a label that an option or a column's name gives, which is never missing."""
        return TextLabelRules(frozenset(), self.fold_case).clean(label) or ""


def parse_label(text: Label) -> Label:
    """The whole number or boolean that the text spells, or else the text itself."""
    if not isinstance(text, str):
        return text
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1])
    if _SCIENTIFIC.fullmatch(text) and float(text).is_integer() and abs(float(text)) < 2**53:
        return int(float(text))
    return _BOOLEANS.get(text.lower(), text)


def parse_flag(text: Label) -> Label:
    """As `parse_label`, where only 0 and 1 can be meant, which PostgreSQL writes as f and t."""
    return _LETTERS.get(text, parse_label(text))


def is_fraction(label: Label) -> bool:
    """Whether the label spells a number that is not whole, as a score does."""
    return isinstance(parsed := parse_label(label), str) and bool(_FRACTION.fullmatch(parsed))


def typed_labels(texts: Sequence[Label], letters: bool = False) -> list[Label]:
    """Numbers or booleans if every text spells one, and otherwise the texts.

    With `letters`, t and f do too among booleans, though not alone: f may be one of f and m.
    """
    are_flags = letters and len(texts) > 1 and all(parse_flag(x) in (0, 1) for x in texts)
    parsed = list(map(parse_flag if are_flags else parse_label, texts))
    if any(isinstance(label, str) for label in parsed):
        return [str(text) for text in texts]
    if all(isinstance(label, bool) for label in parsed):
        return parsed
    return [int(label) for label in parsed]
