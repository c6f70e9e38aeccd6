"""Every public name and signature. Run this file to record an addition in public_surface.txt."""

import ast
import copy
import dataclasses
import inspect
from pathlib import Path

import fourfold as ff
from fourfold.core import gates, slices, snapshot
from fourfold.kinds.confusion import plotting
from fourfold.kinds.paired import pictures as paired_pictures
from fourfold.kinds.paired import reader as paired
from fourfold.live.alerting.alert import Alert
from fourfold.live.status import Status
from fourfold.metrics.scores import curves as score_curves

RECORD = Path(__file__).parents[1] / "public_surface.txt"
ADAPTERS = ("torch", "lightning", "transformers", "dask", "spark", "sklearn")
RETURNED = (
    Alert,
    Status,
    gates.Gates,
    gates.Outcome,
    slices.Slice,
    slices.Gap,
    paired.Difference,
    paired.McNemar,
    snapshot.TrendPlots,
    plotting.Plots,
    paired_pictures.PairedPlots,
    score_curves.RocCurve,
    score_curves.PrecisionRecallCurve,
    score_curves.DetCurve,
    score_curves.CalibrationCurve,
)


def signature(function):
    whole = inspect.signature(function)
    parameters = [x.replace(annotation=x.empty) for x in whole.parameters.values()]
    bare = inspect.Signature([x for x in parameters if x.name != "self"])
    return str(bare).replace(repr(ff.Limits()), "Limits()")


def members(kind):
    inherited = {name for base in (tuple, Exception) for name in dir(base)}
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    for name in sorted({*dir(kind), *(field.name for field in fields)} - inherited):
        if not name.startswith("_"):
            value = getattr(kind, name, None)
            called = inspect.isfunction(value) or inspect.ismethod(value)
            yield f"{kind.__name__}.{name}{signature(value) if called else ''}"


def written_signature(function):
    arguments = function.args
    arguments.args = [each for each in arguments.args if each.arg != "self"]
    for each in ast.walk(arguments):
        if isinstance(each, ast.arg):
            each.annotation = None
    return f"({ast.unparse(arguments)})"


def defines(node, name):
    if isinstance(node, ast.Assign):
        return ast.unparse(node.targets[0]) == name
    return getattr(node, "name", None) == name


def adapter(name):
    """Read from the source, so that no framework need be installed."""
    home = Path(ff.__file__).parent / name
    paths = sorted(home.glob("*.py")) or [home.with_suffix(".py")]
    nodes = [node for path in paths for node in ast.parse(path.read_bytes()).body]
    (exported,) = (node.value for node in nodes if defines(node, "__all__"))
    if isinstance(exported, ast.List):
        names = ast.literal_eval(exported)
    else:
        # fourfold.sklearn has scikit-learn's list, and imports its own functions as themselves.
        imports = (x for node in nodes if isinstance(node, ast.ImportFrom) for x in node.names)
        names = sorted(each.name for each in imports if each.asname == each.name)
    for public in names:
        (node,) = (node for node in nodes if defines(node, public))
        if isinstance(node, ast.Assign):
            (maker,) = (each for each in nodes if defines(each, node.value.func.id))
            node = copy.deepcopy(maker.body[0])
        if isinstance(node, ast.ClassDef):
            (node,) = (each for each in node.body if getattr(each, "name", None) == "__init__")
        yield f"{name}.{public}{written_signature(node)}"


def lines():
    for name in ff.__all__:
        value = getattr(ff, name)
        made_by_users = not name.endswith(("Snapshot", "Error", "Warning"))
        yield name + (signature(value) if made_by_users else "")
        if inspect.isclass(value):
            yield from members(value)
    for kind in RETURNED:
        yield from members(kind)
    for name in ADAPTERS:
        yield from adapter(name)


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in lines()), encoding="utf-8")
