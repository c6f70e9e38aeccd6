"""Large batches of one score a row fall into the host's very bins, though nothing is sorted."""

import numpy as np
import pytest
from support.devices import HAS_CUDA, assert_alike, moved, no_host, torch, unawaited, use_only

import fourfold as ff

pytestmark = [
    pytest.mark.integration,
    pytest.mark.filterwarnings("error:fourfold's"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
    pytest.mark.usefixtures("small_pages"),
]

# Only many rows on a real GPU could show a race.
ROWS, BINS = (3_000_000, 65_536) if HAS_CUDA else (160, 16)


@pytest.mark.parametrize(
    ("score_type", "dtype"),
    [("logit", torch.float32), ("probability", torch.float64), ("raw", torch.bfloat16)],
)
def test_ties_then_a_narrow_range_then_a_wide_one(monkeypatch, score_type, dtype):
    use_only(monkeypatch, "triton")
    random = np.random.default_rng(0)
    options = {"score_type": score_type, "ignore": 9, "limits": ff.Limits(sketch_bins=BINS)}
    here, there = ff.ConfusionCounter(**options), ff.ConfusionCounter(**options)
    no_host(monkeypatch, there)
    ties, wide = [-np.inf, -0.0, 0, 50, np.inf], random.normal(0, 4, ROWS)
    if score_type == "probability":
        ties, wide = [-0.0, 0.2, 0.5, 1, 1.0005], random.beta(0.2, 0.2, ROWS)
    for scores in (random.choice(ties, ROWS), 0.3 + random.random(ROWS) / 1000, wide):
        batch = {"truth": torch.tensor(random.choice([0, 1, 9], ROWS))}
        batch["scores"] = torch.tensor(scores).to(dtype)
        here.update(**batch)
        unawaited(there, **moved(batch))
    batch["scores"][ROWS // 2 :] = torch.nan
    unawaited(there, **moved(batch))
    with pytest.raises(ff.FourfoldError, match="Batch 3 was dropped"):
        there.snapshot()
    assert_alike(there.snapshot(), here.snapshot(), 1e-9)
