"""Classification metrics on streams: exact, mergeable, and close to memory speed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fourfold.counters.confusion import ConfusionCounter
    from fourfold.counters.multilabel import MultilabelCounter
    from fourfold.counters.paired import PairedCounter
    from fourfold.errors import FourfoldError, FourfoldWarning
    from fourfold.files.evaluate import evaluate
    from fourfold.limits import Limits
    from fourfold.live.monitor import Monitor
    from fourfold.snapshot.loading import load
    from fourfold.snapshot.multilabel import MultilabelSnapshot
    from fourfold.snapshot.paired import PairedSnapshot
    from fourfold.snapshot.snapshot import Snapshot

__version__ = "0.1.0"

# Names load on first use, so that `import fourfold` and `--help` start at once.
_HOMES = {
    "ConfusionCounter": "counters.confusion",
    "FourfoldError": "errors",
    "FourfoldWarning": "errors",
    "Limits": "limits",
    "Monitor": "live.monitor",
    "MultilabelCounter": "counters.multilabel",
    "MultilabelSnapshot": "snapshot.multilabel",
    "PairedCounter": "counters.paired",
    "PairedSnapshot": "snapshot.paired",
    "Snapshot": "snapshot.snapshot",
    "evaluate": "files.evaluate",
    "load": "snapshot.loading",
}
__all__ = [
    "ConfusionCounter",
    "FourfoldError",
    "FourfoldWarning",
    "Limits",
    "Monitor",
    "MultilabelCounter",
    "MultilabelSnapshot",
    "PairedCounter",
    "PairedSnapshot",
    "Snapshot",
    "evaluate",
    "load",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fourfold' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"fourfold.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def _unpickle(name: str, plain: dict[str, Any]) -> Any:
    """Every pickle names this function, so it stays here under this name for good."""
    return __getattr__(name)._from_plain(plain)
