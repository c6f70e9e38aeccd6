"""`fourfold estimate`."""

from pathlib import Path
from typing import Annotated, Any

from fourfold.cli.command import command
from fourfold.cli.flags import Files, file_flags
from fourfold.cli.output import OutputFlags, check_output, show
from fourfold.cli.progress import progress_bar
from fourfold.errors import FourfoldError
from fourfold.options.flag import Flag

_NEED_LABELS = ("truth", "truth_file", "on", "unmatched", "duplicates", "invalid")


@command(file_flags("estimating", without=_NEED_LABELS))
def estimate_command(
    files: Files,
    options: dict[str, Any],
    output: OutputFlags,
    baseline: Annotated[
        Path | None, Flag("Scores", "FILE", "Saved counts of labelled rows with scores.")
    ] = None,
) -> int:
    """Estimate metrics from scores, before any label has come.

    It assumes that a score means what it did in the baseline, which `eval --save` writes.
    An estimate has no interval and passes no gate, so --interval, --cluster, --require and
    --choose-threshold are refused.

    `fourfold estimate today.csv --scores score --baseline test.fourfold`
    """
    from fourfold.files.driver import evaluate_request
    from fourfold.io.request import Request
    from fourfold.kinds.estimating.calibration import Calibration, checked_baseline
    from fourfold.kinds.estimating.counter import refuse_clusters
    from fourfold.kinds.estimating.options import EstimatingOptions
    from fourfold.options.signatures import parameters_of

    if baseline is None:
        raise FourfoldError(
            "Name a --baseline: labelled rows with scores, as fourfold eval --scores COL "
            "--score-type TYPE --save FILE writes them."
        )
    if output.require or output.interval is not None or output.choose_threshold:
        raise FourfoldError(
            "An estimate has no interval and passes no gate. Leave out --interval, --require and "
            "--choose-threshold, or use fourfold eval once the labels have come."
        )
    refuse_clusters(options.get("cluster"))
    check_output(output, [*files, str(baseline)])
    labelled = checked_baseline(baseline)
    own = {name: options.pop(name) for name in parameters_of(EstimatingOptions) if name in options}
    # Declared, so that a class such as "None" is not read as a missing value.
    own.setdefault("labels", Calibration.of(labelled).classes)
    counter = EstimatingOptions(**own, baseline=labelled)
    request = Request(kind="estimating", counter=counter, **options)
    with progress_bar() as progress:
        snapshot = evaluate_request(files, request, progress)
    return show(snapshot, output)
