"""The rows and the cases on which a cluster must agree with one machine."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.commands import run_json

LOGITS = {"score_type": "logit"}
CASES = {
    "labels": {"truth": "y", "pred": "p"},
    "text, groups and weights": {
        "truth": "animal",
        "pred": "guess",
        "by": ["region", "y"],
        "weights": "w",
        "missing": "skip",
    },
    "one score": {"truth": "sick", "scores": "risk", "score_type": "probability", "by": "region"},
    "class scores": {"truth": "y", "scores": "logit_*", **LOGITS, "top_k": 2},
    "a list of scores": {"truth": "y", "scores": "logits", "ignore": 3},
    "several labels a row": {"truth": "is_*", "scores": "logit_*", **LOGITS, "multilabel": True},
    "a struct, and positions": {"truth": 1, "pred": "model.top", "labels": [3, 2, 1, 0]},
    "clusters": {"truth": "y", "pred": "p", "by": "region", "cluster": "guess"},
    "two models' scores": {
        "truth": "sick",
        "scores": ["logit_1", "logit_0"],
        **LOGITS,
        "paired": True,
    },
    "filters, periods, bands and items": {
        "truth": "y",
        "pred": "p",
        "where": ["region != JP", "5 > 0.1", "ts < 2026-11-01"],
        "time": "ts",
        "every": "week",
        "timezone": "Europe/Paris",
        "by": "logits[0]:-1,0.5",
    },
}


def write_folder(folder, rows=2000):
    """Parquet by region. One file has no rows, and only the last has the label 3."""
    rng = np.random.default_rng(0)
    truth = np.where(np.arange(rows) >= rows - 50, 3, rng.integers(0, 3, rows))
    logits = rng.normal(size=(rows, 4)) + np.eye(4)[truth]
    pred = np.where(rng.random(rows) < 0.7, truth, rng.integers(0, 3, rows))
    animals = np.array(["cat", "dog", "émeu", "yak"])
    table = pa.table(
        {
            "y": truth,
            "p": pred,
            "animal": pa.array(animals[truth], mask=rng.random(rows) < 0.05),
            "guess": animals[pred],
            "w": rng.random(rows),
            "sick": truth == 1,
            "risk": 1 / (1 + np.exp(-logits[:, 1])),
            **{f"logit_{at}": column for at, column in enumerate(logits.T)},
            **{f"is_{label}": truth == label for label in range(4)},
            "logits": logits.tolist(),
            "model": [{"top": label} for label in pred.tolist()],
            "ts": pa.array(1_792_000_000 + 999 * np.arange(rows), pa.timestamp("s", "UTC")),
        }
    )
    edges = [0, 1, 1, *range(200, rows + 1, 200)]
    for at, (start, stop) in enumerate(pairwise(edges)):
        region = folder / f"region={['EU', 'JP', 'US'][at // 4]}"
        region.mkdir(exist_ok=True)
        pq.write_table(table[start:stop], region / f"part-{at}.parquet")
    return folder


def assert_reproduces_eval(evaluate, folder):
    printed = run_json("eval", folder, "--truth", "y", "--pred", "p", "--by", "region")
    assert printed["rows"] == 2000
    assert evaluate(truth="y", pred="p", by="region").to_dict() == printed
    with pytest.raises(ValueError, match='where="y > 3" holds for none'):
        evaluate(truth="y", pred="p", where=["region = EU", "y > 3"])
