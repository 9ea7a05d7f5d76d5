"""The `compare` stage: one run against another, on the same patients."""

from collections.abc import Mapping

from wsimil.errors import listing, require
from wsimil.evaluation.agreement import agreement_estimates
from wsimil.evaluation.annotations import find_annotations
from wsimil.evaluation.estimates import metric_sections, nested_figures, paired_differences
from wsimil.evaluation.evaluator import Evaluator, Metrics
from wsimil.settings import DEFAULT_WORK
from wsimil.store.runs import FinishedFold, slides_tested_by, trained_folds, write_json
from wsimil.store.work import PathLike, Work


def compare(
    run: str,
    baseline: str,
    *,
    work: PathLike = DEFAULT_WORK,
    perturb: bool = False,
    annotations: PathLike | None = None,
    positive: str | None = None,
    groups: Mapping[str, str] | None = None,
    partly_annotated: list[str] | None = None,
    slide_mpp: float | PathLike | None = None,
    device: str = "auto",
) -> Metrics:
    """Each figure of `run` less that of `baseline`, and how alike their attention is. Both are evaluated first."""
    folder = Work(work)
    places = [folder.find_runs(name)[0] for name in (run, baseline)]
    folds = list(map(trained_folds, places))
    odd = sorted({slide_id for slide_id, *_ in _tested(folds[0]) ^ _tested(folds[1])})
    require(
        not odd,
        f"{run} and {baseline} cannot be paired: they differ in whether they tested {listing(odd, 3)}, or in its "
        "label, patient or bag. Train both with the same --labels and --splits.",
    )
    evaluator = Evaluator(folder, perturb, find_annotations(annotations, groups, partly_annotated), slide_mpp, device)
    own = evaluator.measure(places[0], folds[0], positive)
    # F1 and localisation are for one class, which must be the same in both.
    is_known = positive or not own.folds[0].outcome.positive_is_guess
    other = evaluator.measure(places[1], folds[1], own.metrics["run"]["positive"] if is_known else None)
    require(own.positive == other.positive, f"{run} and {baseline} have different positive classes. Pass --positive.")

    comparison = {
        "run": own.metrics["run"],
        "baseline": other.metrics["run"],
        "difference": metric_sections(paired_differences(own.estimates, other.estimates)),
        "spearman": nested_figures(agreement_estimates(own, other)).get("spearman"),
    }
    write_json(folder.comparison(*places), comparison)
    return comparison


def _tested(folds: list[FinishedFold]) -> set[tuple[str, str, str, str]]:
    classes = folds[0].origin.classes
    return {(s.slide_id, s.bag_id, s.case_id, classes[s.label]) for s in slides_tested_by(folds)}
