"""From a stored comparison back to one that can be judged."""

from ims.findings.finding import Finding, StoredComparison
from ims.oracles.comparison import Comparison
from ims.toolchains.catalog import Catalog
from ims.toolchains.toolchain import Compilation, Toolchain
from ims.values import Oracle


def comparison_on(
    finding: Finding,
    stored: StoredComparison,
    toolchain: Toolchain,
    against: Toolchain | None = None,
) -> Comparison:
    """`stored` with `toolchain` as the suspect's."""
    return Comparison(
        oracle=stored.oracle,
        suspect=Compilation(
            source=finding.source,
            toolchain=toolchain,
            level=stored.level,
            flags=stored.flags,
            pinned=stored.pinned,
        ),
        baseline=finding.baseline if stored.oracle is Oracle.DEAD else None,
        against=against,
    )


def witness_comparison(catalog: Catalog, finding: Finding, stored: StoredComparison) -> Comparison:
    """`stored` on the toolchains of its witness, installed after asking if they are gone."""

    def resolve(label: str) -> Toolchain:
        return catalog.resolve(label, finding.source.language, stored.target, may_build=False)

    witness = stored.witness
    assert witness
    against = None if stored.oracle.uses_one_toolchain else resolve(witness.reference.toolchain)
    return comparison_on(finding, stored, resolve(witness.suspect.toolchain), against)
