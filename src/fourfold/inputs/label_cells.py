"""The labels in one cell of text: a list as some language prints it, or delimited words."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress

from fourfold.errors import option, shown
from fourfold.inputs.labels import NotALabel

SEPARATORS = "|;,"

_NAMED = r"c|list|set|frozenset|List|Set|Vector|WrappedArray|ArrayBuffer|ArraySeq"
_EMPTY = re.compile(r"(character|integer|numeric|logical)\(0\)")
_WRAPPED = re.compile(r"(?:frozenset|set|array|tensor)\(([\[{].*?[\]}])(?:,\s*\w+=.*)?\)", re.S)
_LIST = re.compile(rf"\[(.*)\]|\{{(.*)\}}|(?:{_NAMED})?\((.*)\)", re.S)
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_NUMBER = r"[+-]?(?:0|[1-9][0-9]{0,400})(?:\.[0-9]*)?(?:e[+-][0-9]+)?"
_WORDS = {
    **dict.fromkeys(["True", "TRUE", "true"], True),
    **dict.fromkeys(["False", "FALSE", "false"], False),
    **dict.fromkeys(["None", "NULL", "null", "nan", "NaN", "NA_character_"]),
}
_ITEM = "|".join([_QUOTED, _NUMBER, *_WORDS])
# NumPy prints no commas, and its scalars inside a list show their type. R's integers end in L.
_PRINTED = re.compile(rf"(?:np\.\w+\(({_ITEM})\)|(?:np\.)?({_ITEM})[L_]?)(?:\s*,\s*|\s+|\Z)")


def labels_in(cell: str, separator: str | None) -> list[object]:
    """An empty cell has none."""
    text = cell.strip()
    if (items := list_in(text, separator)) is not None:
        return items
    if separator is None:
        separator = _separator_in(text)
        if is_broken_list(text):
            raise NotALabel(
                f'is {shown(cell)}, which is no list such as ["a", "b"]. If the bracket is part '
                f"of a label, name the {option('separator')}."
            )
    return [word for word in map(str.strip, text.split(separator)) if word]


def list_in(text: str, separator: str | None = None) -> list[object] | None:
    """The items, if the trimmed text is a list in brackets."""
    if _EMPTY.fullmatch(text):
        return []
    if wrapped := _WRAPPED.fullmatch(text):
        text = wrapped[1]
    if not (found := _LIST.fullmatch(text)):
        return None
    if text[0] == "[":
        # JSON's parser is ten times quicker, and most of Python's lists differ only in the quotes.
        with suppress(ValueError, RecursionError):
            is_plain = '"' not in text and "\\" not in text
            return list(json.loads(text.replace("'", '"') if is_plain else text))
    inner = found[found.lastindex or 0].strip()
    if (items := _printed(inner)) is not None:
        return items
    # One label may be in brackets, as (none) is. So may [unk], where labels are parted otherwise.
    may_be_label = text[0] == "(" or (text[0] == "[" and (separator or ",").strip(", "))
    bare = re.sub(rf"(?<!\w)(?:{_QUOTED})", "", inner)
    # PostgreSQL parts items by commas, whatever else they hold.
    by_commas = text[0] == "{" and ("," in bare or not separator)
    mark = "," if by_commas else separator or _separator_in(bare)
    return None if may_be_label and mark not in inner else _words(inner, mark, text[0] == "{")


def is_broken_list(text: str) -> bool:
    """Of a text that is no list: whether it begins as one does."""
    return bool(re.match(r"""\[|\{["']|\{[^}]*$|\{\{|c\(["']|(array|tensor)\(\[""", text))


def is_plainly_list(text: str) -> bool:
    """Whether it can hardly be one label, as [0, 10] and [unk] can."""
    try:
        return bool(re.search(r"""[\[{(]\s*["']""", text) and list_in(text))
    except NotALabel:
        return False


def lists_warning(labels: Sequence[str], flatten: bool = False) -> str | None:
    """What to say if the classes of a source are lists, which were most likely to be opened."""
    if flatten:
        run = next(filter(_repeats_a_word, labels), None)
        return run and (
            f"Labels such as {shown(run)} have no brackets, so each counts as one class. "
            'If they are lists, write them as ["a", "b"].'
        )
    bracketed = [label for label in labels if label.endswith(("]", "}", ")"))]
    example = next(filter(is_plainly_list, bracketed), None)
    if example is None and len(bracketed) == len(labels):
        with suppress(NotALabel):
            lists = {label: list_in(label) for label in labels}
            if None not in lists.values():
                example = next((x for x, items in lists.items() if len(items or ()) > 1), None)
    if example is None and (joined := _joins_other_labels(labels)):
        return (
            f"The label {shown(joined)} is made of other labels, but counts as one class. If a row "
            f"can have several labels, set {option('multilabel', True)}."
        )
    return example and (
        f"Labels such as {shown(example)} are lists, and each whole list counts as one class. "
        f"For a row an item, evaluate the file with {option('flatten', True)}; for several labels "
        f"a row, with {option('multilabel', True)}."
    )


def _joins_other_labels(labels: Sequence[str]) -> str | None:
    """A label such as "cat|dog", where "cat" and "dog" are labels too."""
    known, separator = set(labels), re.compile(rf"\s*[{SEPARATORS}]\s*")
    joined = filter(separator.search, labels)
    return next((label for label in joined if known.issuperset(separator.split(label))), None)


def _repeats_a_word(label: str) -> bool:
    words = re.findall(r"[^\s|;,]+", label)
    return len(set(words)) < len(words)


def _separator_in(text: str) -> str:
    found = [mark for mark in SEPARATORS if mark in text]
    if len(found) > 1:
        raise NotALabel(
            f"is {shown(text)}, which holds both {found[0]!r} and {found[1]!r}. Say which "
            f"stands between labels with {option('separator')}."
        )
    return found[0] if found else ","


def _printed(inner: str) -> list[object] | None:
    """Items that are all quoted texts, numbers or constants."""
    items, at = [], 0
    while at < len(inner):
        if not (found := _PRINTED.match(inner, at)):
            return None
        items.append(_value(found[1] or found[2]))
        at = found.end()
    return items


def _value(item: str) -> object:
    if item in _WORDS:
        return _WORDS[item]
    if item[0] not in "'\"":
        return int(item) if item.lstrip("+-").isdigit() else float(item)
    # Python would warn of an escape that it does not know.
    if "\\" in item and not re.search(r"""\\[^\\'"nrtxuU]""", item.replace("\\\\", "")):
        with suppress(ValueError, SyntaxError):
            return ast.literal_eval(item.replace("\n", "\\n").replace("\r", "\\r"))
    return item[1:-1]


def _words(inner: str, separator: str, in_braces: bool) -> list[object] | None:
    """Items that have quotes only where they need them, as PostgreSQL and DuckDB write them."""
    mark = re.escape(separator)
    piece = r"[^{}]" if in_braces else r"[^\[\]{}()]|\([^()]*\)"
    bare = rf"(?:(?!{mark})(?:{piece}))*+"
    pattern = re.compile(rf"""\s*+(?:({_QUOTED})\s*?|(?!["'])({bare}))(?:{mark}|\Z)""")
    items: list[object] = []
    at = 0
    while at < len(inner):
        if not (found := pattern.match(inner, at)):
            return None
        word, at = (found[2] or "").strip(), found.end()
        # NumPy leaves out the middle of a long array.
        if "..." in word.split():
            return None
        if found[1]:
            items.append(_value(found[1]))
        elif word:
            items.append(None if _WORDS.get(word, word) is None else word)
    return items
