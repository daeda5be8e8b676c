"""Keeps the result of a bisection with its finding."""

from dataclasses import replace

from ims.bisect.hunt import Hunt
from ims.bisect.options import Status
from ims.bisect.trials import SizeTrial
from ims.findings.culprit import Culprit
from ims.findings.finding import Finding, Side, StoredComparison, Witness
from ims.findings.workspace import Workspace


def store(workspace: Workspace, hunt: Hunt, culprit: Culprit) -> None:
    """A script's result is not stored, since it need not be about size at all."""
    trial = hunt.trial
    if not isinstance(trial, SizeTrial) or hunt.ends is None:
        return
    good, bad = reversed(hunt.ends) if hunt.find_fix else hunt.ends
    reference = bad.reference or good.suspect
    assert bad.suspect and reference
    witness = Witness(Side.of(bad.suspect), Side.of(reference))
    new = replace(trial.stored, witness=trial.stored.witness or witness)

    def record(finding: Finding) -> Finding:
        return finding.with_comparison(_with(finding.comparison_like(new) or new, culprit))

    workspace.update(trial.finding.id, record)


def _with(comparison: StoredComparison, culprit: Culprit) -> StoredComparison:
    known = comparison.fix if culprit.fix else comparison.culprit
    if known and known.status == Status.FOUND and culprit.status != Status.FOUND:
        return comparison  # a vaguer result never replaces a commit
    return replace(comparison, fix=culprit) if culprit.fix else replace(comparison, culprit=culprit)
