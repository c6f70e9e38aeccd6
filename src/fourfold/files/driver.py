"""The one way from a source to a tally, for every kind."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from importlib import import_module
from typing import Any, Generic

from fourfold.core.roles import ColumnRoles
from fourfold.core.snapshot import AnySnapshot, reader_of
from fourfold.counting.accumulator import Accumulator
from fourfold.errors import FourfoldError, option, shown, warn, worded
from fourfold.files.folding import RowFolder
from fourfold.io.derived.bands import band_advice
from fourfold.io.derived.filtering import as_filtered
from fourfold.io.plan import Plan
from fourfold.io.request import Request
from fourfold.io.rows import ColumnBatch, Progress
from fourfold.kinds.loading import kind_named
from fourfold.kinds.options import chosen_kind, counter_parameters
from fourfold.options.files import FileOptions
from fourfold.tally.header import first_few, total_skipped
from fourfold.tally.protocol import T, amended


def request_of(**options: Any) -> Request:
    """From the options of `evaluate`, by name."""
    own = {x.name: options.pop(x.name) for x in fields(FileOptions) if x.name in options}
    if unknown := options.keys() - counter_parameters().keys():
        raise TypeError(f"evaluate() got an unexpected keyword argument {shown(min(unknown))}")
    kind, counter = chosen_kind(options)
    return Request(kind=kind, counter=counter, **own)


@dataclass(frozen=True)
class SourceCounter(Generic[T]):
    """A source whose columns are chosen. More may be asked of its plan until it is counted."""

    plan: Plan
    roles: ColumnRoles[T]
    accumulator: Accumulator[T, Any]

    def count(
        self,
        progress: Progress | None = None,
        inspect: Callable[[ColumnBatch], None] | None = None,
    ) -> T:
        """`inspect` sees each batch once it is counted, with the columns "file" and "row" too."""
        try:
            return self.finished(self.count_share(progress, inspect))
        except FourfoldError as error:
            if "Limits.groups" not in str(error) or not self.plan.request.by:
                raise
            bands = option("by", f"{self.plan.names('by')[-1]}:25,45,65")
            raise FourfoldError(f"{error} To put numbers in bands, write {bands}.") from None

    def count_share(
        self,
        progress: Progress | None = None,
        inspect: Callable[[ColumnBatch], None] | None = None,
    ) -> T:
        """For a source that is one of several. The merge of their tallies must be `finished`."""

        def add(batch: ColumnBatch) -> None:
            with self.plan.placing_faults(batch):
                self.roles.count(self.accumulator, batch)
            if inspect is not None:
                inspect(batch)

        plan = self.plan
        if inspect is None and self.roles.takes_repeats(self.accumulator):
            rows = plan.stored_rows(progress=progress)
            folder = RowFolder(lambda batch: add(kept) if (kept := plan.refined(batch)) else None)
            rows.scan(folder.add, plan.request.threads, progress)
            folder.finish()
        else:
            rows = self.roles.regrouped(plan.rows(inspect is not None, progress))
            rows.scan(add, plan.request.threads, progress)
        tally = self.accumulator.freeze()
        skipped = total_skipped(tally.header.skipped, rows.skipped, plan.left_out)
        hints = replace(
            tally.header.hints,
            sources=first_few(name for source in plan.sources for name in source.short_names),
            periods=plan.periods.seen if plan.periods else None,
            filters=first_few(clause.text for clause in plan.clauses.values()),
        )
        return amended(tally, skipped=skipped, hints=hints)

    def finished(self, whole: T) -> T:
        """Only the whole can show that a filter left nothing."""
        clauses = list(self.plan.clauses.values())
        examples = {text: x for source in self.plan.sources for text, x in source.examples.items()}
        skipped = as_filtered(whole.header.skipped, clauses, whole.rows, examples)
        return amended(whole, skipped=total_skipped(skipped))

    def snapshot(self, whole: T) -> AnySnapshot:
        """Of all the rows, which may have been counted elsewhere."""
        snapshot = kind_named(self.plan.request.kind).snapshot(whole)
        reader_of(snapshot).warn_of_unmet_exclusions()
        self.roles.warn_of_slips(whole)
        for advice in band_advice(whole):
            warn(advice)
        return snapshot


@contextmanager
def opened(source: object, request: Request) -> Iterator[SourceCounter[Any]]:
    kind = kind_named(request.kind)
    is_given = not (source is None or (isinstance(source, list) and not source and request.sql))
    if is_given == (request.sql is not None):
        what = worded("a source", "files")
        raise FourfoldError(f"Give either {what}, or a query with {option('sql')}.")
    with Plan(request) as plan:
        if request.sql is not None:
            from fourfold.io.engines.query import query_table

            source = plan.enter_context(query_table(request))
        roles = import_module(f"fourfold.kinds.{request.kind}.from_files").ROLES(plan, source)
        settings = kind.settings(request.limits, **roles.settings())
        accumulator = kind.accumulator(settings, request.limits, roles.threads, plan.text_rules)
        yield SourceCounter(plan, roles, accumulator)


def evaluate_request(
    source: object, request: Request, progress: Progress | None = None
) -> AnySnapshot:
    with opened(source, request) as counter:
        counter.roles.tell_choices()
        return counter.snapshot(counter.count(progress))
