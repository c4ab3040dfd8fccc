"""`method="robust"`: the stages of the verdict, in order. `docs/method.md` explains them."""

from typing import NamedTuple

from ..grouping.ragged import Ragged
from ..likelihood.censored_pair import fit_pair
from ..likelihood.censoring import piles_in
from ..model.method import Method, Model, Solved
from .axes import in_own_units, without_noise
from .choice import choose
from .records import Findings
from .report import report
from .second_look import add_normals_cuts
from .survey import members_only, survey


class Reached(NamedTuple):
    digests: Ragged  # Those that the findings refer to.
    findings: Findings
    solved: Solved


def reach_verdict(digests: Ragged, model: Model) -> Reached:
    """With `limits`, the digests must be clamped."""
    digests = without_noise(digests)
    own, piles = in_own_units(digests, model), piles_in(digests, model.limits)
    found = survey(digests, own, piles, model)

    members = members_only(digests, found)
    needs_errors = model.std_errors or model.limits is not None
    solved = fit_pair(members, model._replace(always_cut=False, std_errors=needs_errors))
    add_normals_cuts(members, solved.fits, found, model)

    choose(digests, own, found, model)
    report(digests, piles, found, model, solved)
    return Reached(digests, found, solved)


ROBUST = Method(
    needs_sketch=True,
    fit=lambda digests, model: reach_verdict(digests, model).solved,
    slow_to_compile=(
        "likelihood.pair.optimum",
        "verdict.contest",
        "verdict.second_look",
        "verdict.report",
        "verdict.choice",
        "inference.modes",
        "likelihood.pair.preparation",
    ),
)
