"""From a kind's name to the kind, and from a saved file to the snapshot that it holds."""

from importlib import import_module
from typing import Any

from fourfold.core.counter import AnyKind
from fourfold.errors import FourfoldError, shown
from fourfold.kinds import KINDS
from fourfold.storage.container import FilePath, read_state, refusing_damage


def kind_named(name: str) -> AnyKind:
    kind: AnyKind = import_module(f"fourfold.kinds.{name}.counter").KIND
    return kind


def load(path: FilePath) -> Any:
    """The snapshot that `save` or `--save` wrote. A damaged or newer file is refused."""
    name, state = read_state(path)
    if name == "monitor":
        raise FourfoldError(
            f"{path} holds a monitor's state, not a snapshot. "
            "Resume it with Monitor.load or fourfold watch --state."
        )
    if name not in (*KINDS, "estimating"):
        raise FourfoldError(f"{path} holds the kind {shown(name)}. Upgrade fourfold to read it.")
    kind = kind_named(name)
    with refusing_damage(str(path)):
        return kind.snapshot(kind.tally.from_state(state))
