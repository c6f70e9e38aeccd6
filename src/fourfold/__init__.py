"""Classification metrics on streams: exact, mergeable, and close to memory speed.

A *counter* takes rows batch by batch, and a *snapshot* of it answers any question about them.
`evaluate` counts files, `load` opens what was saved, and a `Monitor` follows a live stream.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from fourfold.kinds import KINDS as _KINDS
from fourfold.moved import MovedModules as _MovedModules

if TYPE_CHECKING:
    from fourfold.errors import FourfoldError as FourfoldError
    from fourfold.errors import FourfoldWarning as FourfoldWarning
    from fourfold.files.evaluate import evaluate as evaluate
    from fourfold.files.weak_slices.search import find_slices as find_slices
    from fourfold.kinds.confusion.counter import ConfusionCounter as ConfusionCounter
    from fourfold.kinds.confusion.snapshot import Snapshot as Snapshot
    from fourfold.kinds.estimating.counter import EstimatingCounter as EstimatingCounter
    from fourfold.kinds.estimating.snapshot import EstimatingSnapshot as EstimatingSnapshot
    from fourfold.kinds.loading import load as load
    from fourfold.kinds.multilabel.counter import MultilabelCounter as MultilabelCounter
    from fourfold.kinds.multilabel.snapshot import MultilabelSnapshot as MultilabelSnapshot
    from fourfold.kinds.paired.counter import PairedCounter as PairedCounter
    from fourfold.kinds.paired.snapshot import PairedSnapshot as PairedSnapshot
    from fourfold.kinds.segmentation.counter import SegmentationCounter as SegmentationCounter
    from fourfold.kinds.segmentation.snapshot import SegmentationSnapshot as SegmentationSnapshot
    from fourfold.kinds.spans.counter import SpanCounter as SpanCounter
    from fourfold.kinds.spans.snapshot import SpanSnapshot as SpanSnapshot
    from fourfold.limits import Limits as Limits
    from fourfold.live.monitor import Monitor as Monitor

__version__ = "0.1.0"

sys.meta_path.append(_MovedModules())

# Names load on first use, so that `import fourfold` and `--help` start at once.
_HOMES = {
    "EstimatingCounter": "kinds.estimating.counter",
    "EstimatingSnapshot": "kinds.estimating.snapshot",
    "FourfoldError": "errors",
    "FourfoldWarning": "errors",
    "Limits": "limits",
    "Monitor": "live.monitor",
    "evaluate": "files.evaluate",
    "find_slices": "files.weak_slices.search",
    "load": "kinds.loading",
    **{counter: f"kinds.{kind}.counter" for kind, (counter, _) in _KINDS.items()},
    **{snapshot: f"kinds.{kind}.snapshot" for kind, (_, snapshot) in _KINDS.items()},
}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fourfold' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"fourfold.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*sorted(_HOMES), "__version__"]


def _unpickle(name: str, plain: dict[str, object]) -> object:
    """Every pickle names this function, so it stays here under this name for good."""
    kind = __getattr__(name)
    rebuilt = kind.__new__(kind)
    rebuilt.__setstate__(plain)
    return rebuilt
