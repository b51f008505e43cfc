"""When answers on facts hold a version."""

import pytest

from gpu_worker.audit.fidelity import Assessment
from gpu_worker.audit.gate import is_short_on_facts
from gpu_worker.audit.statements import Fact
from gpu_worker.protocol import report

FACT = Fact("Returns take 30 days.", "30 days")


@pytest.mark.parametrize(
    ("facts", "asked", "by_text", "by_vector", "short"),
    [
        (3, 4, 3, 2, False),  # one answer is no evidence
        (3, 6, 6, 4, True),
        (3, 12, 12, 10, False),
        (2, 4, 4, 0, False),
    ],
)
def test_a_shortfall_counts_when_it_is_more_than_chance(facts, asked, by_text, by_vector, short):
    kept = report.Fact(**vars(FACT), status="kept", question="Returns?", answer="30 days")
    score = report.SideBySide(text_prompt=by_text / asked, vector=by_vector / asked, no_prompt=0)
    fidelity = report.Fidelity(
        gap_closed=0.8, fact_score=score, facts=[kept] * facts, checks=[], samples=[]
    )
    assessment = Assessment(fidelity, 0.1, missed=[FACT] * (by_text - by_vector))
    assert is_short_on_facts(assessment) == short
