"""Entities, against hand-counted cases and against seqeval."""

import json
from contextlib import nullcontext

import numpy as np
import pyarrow as pa
import pytest
from support.commands import run_json
from support.effort import cases

import fourfold as ff

pytestmark = pytest.mark.filterwarnings("error::fourfold.FourfoldWarning")
TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
TRUTH = [
    ["B-PER", "I-PER", "O", "B-LOC"],
    ["B-LOC", "I-LOC", "O", "B-PER", "O", "O"],
    ["B-PER"],
]
PRED = [
    ["B-PER", "I-PER", "O", "B-PER"],
    ["B-LOC", "O", "O", "O", "O", "B-LOC"],
    ["I-PER"],
]


def counted(truth=TRUTH, pred=PRED, scores=None, **settings):
    counter = ff.SpanCounter(**settings)
    counter.update(truth, pred, scores=scores)
    return counter.snapshot()


def padded(sentences, filler):
    ids = [[TAGS.index(tag) for tag in each] for each in sentences]
    return np.array([row + [filler] * (6 - len(row)) for row in ids])


def test_each_sort_of_mistake():
    s = counted()
    outcomes = {"found": 2, "wrong_type": 1, "wrong_boundary": 1, "missed": 1, "spurious": 1}
    assert s.to_dict()["entities"] == outcomes
    assert (s.labels, s.rows, s.tokens.labels) == (("LOC", "PER"), 11, tuple(sorted(TAGS)))
    assert (s.metric("f1.micro"), s.f1(), s.metric("f1")) == (0.4, 0.4, 0.4)
    assert (s.metric("precision[PER]"), s.metric("support[LOC]")) == (2 / 3, 2)
    assert s.recall(average=None).tolist() == [0, 2 / 3]
    assert s.accuracy() == s.tokens.accuracy() == 6 / 11
    assert ["all", "2", "1", "1", "1", "1"] in [line.split() for line in s.report().splitlines()]
    assert counted(scheme="IOB2").tp(label="PER") == 1


@pytest.mark.parametrize(
    ("scheme", "sound", "broken"),
    [
        ("IOB2", "B-X I-X O B-X B-X", "I-X I-X B-X"),
        ("IOE2", "I-X E-X O E-X", "I-X O"),
        ("IOBES", "B-X I-X E-X S-X", "B-X I-X"),
        ("BILOU", "B-X L-X O U-X", "B-X L-Y"),
    ],
)
def test_a_strict_scheme_warns_of_ill_formed_truth_but_not_of_predictions(scheme, sound, broken):
    sound, broken = sound.split(), broken.split()
    counted([sound, ["O"] * len(broken)], [sound, broken], scheme=scheme)
    counted([broken], [broken])
    with pytest.warns(ff.FourfoldWarning, match=f"true tags break {scheme}"):
        counted([sound, broken], [sound, broken], scheme=scheme)


def test_ids_logits_and_lists_agree():
    truth, pred = padded(TRUTH, -100), padded(PRED, 0)
    ragged = [row[: len(each)] for row, each in zip(np.eye(5)[pred], TRUTH, strict=True)]
    for s in (
        counted(truth, pred, names=dict(enumerate(TAGS))),
        counted(truth, padded(PRED, -100), labels=TAGS),
        counted(truth, None, np.eye(5, dtype=np.float32)[pred], names=TAGS),
        counted(TRUTH, None, ragged, names=TAGS),
        counted(pa.array(TRUTH), pa.chunked_array([PRED[:1], PRED[1:]])),
    ):
        assert s.to_dict()["entities"] == counted().to_dict()["entities"]
        assert s.metric("f1[PER]") == 2 / 3


def test_an_ignored_token_leaves_its_entity_whole():
    s = counted([[1, -100, 2, -100]], [[1, 0, 2, 3]], names=TAGS)
    assert (s.f1(), s.support(label="PER"), s.skipped) == (1, 1, {"ignored": 2})


def test_no_entity_crosses_a_sentence():
    assert counted([["B-PER"], [], ["I-PER"]], [["I-PER"], [], ["I-PER"]]).tp(label="PER") == 2


def test_two_ids_may_have_one_tag():
    assert counted([[1, 0]], [[2, 0]], names=["O", "B-PER", "B-PER"]).f1() == 1


def test_exclude_invalid_and_names():
    s = counted(exclude=["LOC", "O"], names={"PER": "person"})
    assert s.metric("f1.micro") == s.metric("f1.macro") == s.metric("f1[person]") == 2 / 3
    assert s.tokens.recall(average="micro") == 0.5
    assert list(s.to_flat_dict("recall[*]")) == ["recall/LOC", "recall/person"]
    s = counted([["B-PER", "I-PER", "B-LOC"]], [["B-PER", "name", "B-LOC"]], invalid="miss")
    assert (s.f1(), s.metric("invalid_rate")) == (0.5, 1 / 3)
    with pytest.warns(ff.FourfoldWarning, match="spelling"):
        counted(exclude="PERSON")


@pytest.mark.parametrize(
    ("truth", "pred", "settings", "message"),
    [
        (
            [["O"], ["O", "PER"]],
            [["O"], ["O", "O"]],
            {},
            r"truth\[1, 1\] is 'PER', which is no tag",
        ),
        ([["O"], ["O"]], [["O"], ["O", "O"]], {}, r"pred\[1\] has 2 items, where the truth has 1"),
        ([["O"]], [["O"], ["O"]], {}, "1 sentences and pred has 2"),
        (["O", "B-PER"], ["O", "O"], {}, "where sentences end"),
        ([[0, 1]], [[0, 1]], {"invalid": "miss"}, "names="),
        ([[0, 1]], [[0, 7]], {"names": TAGS}, r"pred\[0, 1\] is 7.*invalid="),
        ([["O"]], [[None]], {}, r"pred\[0, 0\] is missing"),
        ([["S-PER"]], [["O"]], {"scheme": "IOB2"}, "only the prefixes B, I"),
        ([["B-PER I-PER"]], [["O"]], {}, "no tag"),
        ([[0]], np.zeros((1, 1, 5)), {"names": TAGS}, "scores="),
    ],
)
def test_a_bad_batch_is_named_and_changes_nothing(truth, pred, settings, message):
    counter = ff.SpanCounter(**settings)
    counter.update(TRUTH, PRED)
    with pytest.raises(ff.FourfoldError, match=message):
        counter.update(truth, pred)
    assert counter.snapshot() == counted(**settings)


def test_what_entities_cannot_give_is_refused():
    for name in ("specificity[PER]", "mcc", "roc_auc"):
        with pytest.raises(ff.FourfoldError, match="Entities have no"):
            counted().metric(name)
    with pytest.raises(ff.FourfoldError, match="scores has 4 for each token"):
        counted([[0]], None, np.zeros((1, 1, 4)), names=TAGS)


def conll(separator=" ", end="\n", times=1):
    words = ['"', "New", "#", "O", ",", "'s"]
    sentences = [
        "".join(separator.join(row) + end for row in zip(words, truth, pred, strict=False))
        for truth, pred in zip(TRUTH * times, PRED * times, strict=True)
    ]
    return end.join(sentences)


@pytest.mark.parametrize(("separator", "end"), [(" ", "\n"), ("\t", "\r\n")])
@pytest.mark.parametrize("name", ["test.conll", "test.txt"])
def test_conll_files(tmp_path, parser, name, separator, end):
    (path := tmp_path / name).write_bytes(conll(separator, end).encode())
    printed = run_json("eval", path, "--spans")
    assert (printed["rows"], printed["metrics"]["f1.micro"]) == (11, 0.4)
    assert run_json("eval", path, "--spans", "--scheme", "IOB2")["metrics"]["recall[PER]"] == 1 / 3
    path.write_bytes(conll(separator, end, 50).encode())
    assert ff.evaluate([path], spans=True, limits=ff.Limits(line_bytes=37)) == counted(
        TRUTH * 50, PRED * 50
    )


def test_a_file_ends_its_last_sentence(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.tsv").write_text("word\ty\tp\nAda\tI-PER\tI-PER\n")
    assert ff.evaluate(tmp_path, "y", "p", spans=True).tp(label="PER") == 2
    with pytest.warns(ff.FourfoldWarning, match="no empty line"):
        ff.evaluate(tmp_path / "a.tsv", "y", "p", spans=True)


@pytest.mark.parametrize("written", [repr, " ".join, "jsonl"])
def test_cells_that_hold_lists(tmp_path, written):
    pairs = list(zip(TRUTH, PRED, strict=True))
    if written == "jsonl":
        text = "".join(json.dumps({"y": y, "p": p}) + "\n" for y, p in pairs)
    else:
        text = "y,p\n" + "".join(f'"{written(y)}","{written(p)}"\n\n' for y, p in pairs)
    (path := tmp_path / "tags.txt").write_text(text)
    assert ff.evaluate(path, "y", "p", spans=True) == counted()


def test_a_files_faults_name_their_line(tmp_path):
    (path := tmp_path / "tags.conll").write_text("a O O\nb O O\n\nc O O\nd O PER\n")
    with pytest.raises(ff.FourfoldError, match=r"line 5.*no tag"):
        ff.evaluate(path, spans=True)
    (truth := tmp_path / "truth.conll").write_text("a O\n\nb O\nc O\nd O\n")
    with pytest.raises(ff.FourfoldError, match=r"line 2.*end its sentence"):
        ff.evaluate(path, truth_file=truth, spans=True)
    with pytest.raises(ff.FourfoldError, match="no ends of sentences"):
        ff.evaluate({"y": ["O", "O"], "p": ["O", "O"]}, "y", "p", spans=True)


@pytest.mark.integration
@pytest.mark.filterwarnings("ignore:.*ill-defined")
@pytest.mark.parametrize("seed", range(cases(4)))
@pytest.mark.parametrize(
    ("scheme", "prefixes"),
    [
        (None, "BI"),
        (None, "BIES"),
        ("IOB2", "BI"),
        ("IOE2", "IE"),
        ("IOBES", "BIES"),
        ("BILOU", "BILU"),
    ],
)
def test_ill_formed_sentences_give_seqevals_values(seed, scheme, prefixes):
    seqeval = pytest.importorskip("seqeval.metrics")
    schemes = pytest.importorskip("seqeval.scheme")
    random = np.random.default_rng(seed)
    tags = ["O", *(f"{prefix}-{kind}" for prefix in prefixes for kind in ("PER", "A-B"))]
    truth = [random.choice(tags, random.integers(0, 12)).tolist() for _ in range(300)]
    pred = [[x if random.random() < 0.8 else random.choice(tags) for x in row] for row in truth]
    strict = {"mode": "strict", "scheme": getattr(schemes, scheme)} if scheme else {}
    with pytest.warns(match="true tags break") if scheme else nullcontext():
        s = counted(truth, pred, scheme=scheme)
    for row, values in seqeval.classification_report(
        truth, pred, output_dict=True, **strict
    ).items():
        ending = f".{row[:-4]}" if row.endswith(" avg") else f"[{row}]"
        for ours, theirs in (("precision", "precision"), ("recall", "recall"), ("f1", "f1-score")):
            assert s.metric(ours + ending) == pytest.approx(values[theirs], rel=1e-12)


def test_lenient_rules_know_bilou():
    tags = [["U-PER", "U-PER", "B-LOC", "L-LOC"]]
    assert counted(tags, tags).support(average=None).tolist() == [1, 2]


def test_a_large_batch_on_threads_equals_small_ones():
    random, tags = np.random.default_rng(0), ["O", "B-X", "I-X", "B-Y", "E-Y", "S-X"]
    truth, pred = random.integers(0, 6, (2, 9000, 24))
    truth[random.random(truth.shape) < 0.1], truth[2500:6100] = -100, -100
    by = random.integers(0, 3, len(truth))
    whole, parts = (ff.SpanCounter(names=tags, threads=3) for _ in range(2))
    whole.update(truth, pred, by=by)
    for at in range(0, len(truth), 1000):
        parts.update(truth[at : at + 1000], pred[at : at + 1000], by=by[at : at + 1000])
    assert whole.snapshot() == parts.snapshot()
    assert whole.snapshot().interval("f1") == pytest.approx(parts.snapshot().interval("f1"))
