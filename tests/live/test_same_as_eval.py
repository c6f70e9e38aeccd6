"""`watch` counts the same bytes as `eval` does, and skips just the rows that `eval` refuses."""

import csv
import io
import json
import os
import random
import re

import pytest
from support.commands import run

import fourfold as ff
from fourfold.live.sources import followed

pytestmark = [
    pytest.mark.skipif(os.name != "posix", reason="watch needs a POSIX system"),
    pytest.mark.usefixtures("parser"),
]

WORDS = [
    "cat",
    " cat ",
    "a,b",
    "a\tb;c",
    'say "hi"',
    "two\nlines",
    "cr\r\nlf",
    "한😀",
    "a\\b",
    "true",
]
MISSING = ["", "NA", "null", None]
SCORES = {
    "none": [],
    "one": ["--scores", "s", "--score-type", "probability"],
    "list": ["--scores", "s", "--score-type", "probability", "--labels", "0,1"],
}


def random_event(chance, scores, has_words):
    """The fields, as JSON would hold them. In some events one is missing or unreadable."""
    labels = [*WORDS, True] if has_words else [0, 1, 1.0, "1", " 0", "1.00"]
    score = chance.randrange(9) / 8
    event = {
        "y": chance.choice(labels),
        "p": chance.choice(labels),
        "g": chance.choice(["EU", "é", "e\u0301", 7, "x\ny", 1.5, False]),
        "w": chance.choice([1, 0.5, "2", " 4 ", 2.5e-1]),
        "s": [1 - score, score] if scores == "list" else chance.choice([score, str(score)]),
        "note": chance.choice(WORDS),
    }
    if chance.random() < 0.12:
        event[chance.choice("ypgws")] = chance.choice(MISSING)
    elif chance.random() < 0.08:
        bad = [{"w": "heavy"}, {"w": -1}, {"s": "x"}, {"s": 7}]
        event |= chance.choice([*bad, {"p": 2}] if scores == "list" else bad)
    return event


def delimited_records(chance, events, end):
    delimiter, quoting = chance.choice(",\t;"), chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])

    def record(cells):
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter, quoting=quoting).writerow(cells)
        return text.getvalue().removesuffix("\r\n") + end

    header = record(events[0])
    others = [header, "\ufeff" + header, end, f"  {end}", record([""] * 6)]
    bad = [record("ab"), record("abcdefg")]
    records = [header]
    for event in events:
        records.append(record(str(x).lower() if x is True else x for x in event.values()))
        records += chance.choices([*others, *bad], k=chance.random() < 0.2)
    return records


def json_records(chance, events, end):
    others = [end, f" \t{end}", f"null{end}", f"{{oops{end}", f"[1]{end}", f'{{"y": "a\\x"}}{end}']
    records = []
    for event in events:
        event = {"y": event.pop("y"), "m": {"p": event.pop("p"), "x": [{"y": 0}]}, **event}
        if records and chance.random() < 0.05:
            event = chance.choice(
                [event | {"y": [1, 0]}, event | {"g": {"a": 1}}, {"y": event["y"]}]
            )
        separators = chance.choice([(",", ":"), (" , ", " : ")])
        records.append(
            json.dumps(event, ensure_ascii=chance.random() < 0.5, separators=separators) + end
        )
        records += chance.choices(others, k=chance.random() < 0.15)
    return records


def line_ends(text):
    return re.findall(r"\r\n|\r|\n", text)


@pytest.mark.parametrize("form", ["csv", "jsonl"])
@pytest.mark.parametrize("seed", range(40))
def test_eval_and_watch_agree(tmp_path, monkeypatch, form, seed):
    chance = random.Random(seed)
    scores, end = chance.choice(list(SCORES)), chance.choice(["\n", "\r\n", "\r"])
    has_words = scores == "none" and chance.random() < 0.8
    # A first row that is sound tells both commands the columns and the number of scores.
    events = [random_event(chance, scores, has_words) for _ in range(20)]
    label = "cat" if has_words else 1
    events[0] |= {"y": label, "p": label, "w": 1, "s": [0, 1] if scores == "list" else 1}
    records = (delimited_records if form == "csv" else json_records)(chance, events, end)
    flags = ["--truth", "y", "--pred", "p" if form == "csv" else "m.p", "--by", "g"]
    flags += ["--weights", "w", *SCORES[scores], "--missing", chance.choice(["skip", "error"])]
    path, start = tmp_path / f"a.{form}", chance.choice(["", "\ufeff", end])

    def written():
        path.write_bytes((start + "".join(records)).encode())
        return path

    monkeypatch.setattr(followed, "_BLOCK", chance.choice([1, 17, 150, 10**6]))
    watched = run("watch", written(), *flags, "--until-end", "--save", tmp_path / "watched")
    assert watched.exit_code == 0, watched.stderr

    # Each row that eval refuses gives way to blank lines, so that the others keep their numbers.
    lines = [1 + len(line_ends(start + "".join(records[:at]))) for at in range(len(records))]
    refused = []
    while (result := run("eval", written(), *flags, "--save", tmp_path / "whole")).exit_code:
        refused.append(int(re.search(r"error: .*, line (\d+): ", result.stderr)[1]))
        at = lines.index(refused[-1])
        records[at] = end * len(line_ends(records[at]))

    reported = [int(line) for line in re.findall(r"Skipped .*, line (\d+): ", watched.stderr)]
    assert reported == sorted(refused)[:5]
    ours, theirs = (ff.load(tmp_path / name).to_dict() for name in ("watched", "whole"))
    assert ours["skipped"].pop("malformed", 0) == len(refused)
    assert json.dumps(ours, sort_keys=True) == json.dumps(theirs, sort_keys=True)
