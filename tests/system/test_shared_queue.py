from benchmarks.shared_queue import MOST_OVERTAKES, Run, most_overtakes, share_jobs


def test_two_workers_share_the_tenants_jobs(production):
    production.wait_for_training_workers()
    outcome = share_jobs(production, jobs=10, tenants=4)
    assert outcome.holds, outcome


def test_first_come_first_served_would_count_as_starving():
    runs = [Run(tenant, 0, start, "w", 1, "succeeded", 1) for start, tenant in enumerate("aaaaab")]
    assert most_overtakes(runs) == 5 > MOST_OVERTAKES
