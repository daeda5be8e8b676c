from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from ims.findings.fingerprint import Shape
from ims.generation.guided.candidates import KnownSymptoms, symptom_of
from ims.values import Oracle

KIND = (Oracle.PIPELINE, "gcc")
counts = st.dictionaries(
    st.sampled_from(["imul", "idiv", "sar", "cmov", "mov"]), st.sampled_from([-2, -1, 1, 3])
)
symptoms = counts.map(lambda each: symptom_of(Shape(instructions=each)))


@given(st.lists(symptoms, min_size=1), symptoms)
def test_what_is_known_is_not_new_and_knowing_more_makes_nothing_newer(confirmed, other):
    known, novelties = KnownSymptoms(), [1]
    for each in confirmed:
        known.add(KIND, each)
        novelties.append(known.novelty(KIND, other))
    assert novelties == sorted(novelties, reverse=True)
    assert all(known.novelty(KIND, each) == approx(0, abs=1e-5) for each in confirmed)
    assert known.novelty((Oracle.PIPELINE, "clang"), confirmed[0]) == 1


@given(st.lists(symptoms), symptoms, st.lists(symptoms), symptoms)
def test_a_symptom_that_is_removed_leaves_no_trace(before, unfair, after, other):
    ours, theirs = KnownSymptoms(), KnownSymptoms()
    for each in (*before, unfair, *after):
        ours.add(KIND, each)
    for each in (*before, *after):
        theirs.add(KIND, each)
    ours.remove(KIND, unfair)
    assert ours.novelty(KIND, other) == approx(theirs.novelty(KIND, other))
