import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import ROUND_HALF_UP, Decimal

import pytest

from equirec import load
from equirec.models.ratings import create
from equirec.service.srh import grid
from equirec.service.srh import runs as srh_runs
from tests.service.support import PATIENCE
from tests.srh.support import SCORES, TAGS_OF_ITEMS, V1, item, listed, project, records, weights

UNRATED = [(1, 3), (1, 4), (2, 2), (2, 4), (3, 5), (4, 1), (4, 2)]


def library(name, pairs, as_published):
    """The same predictions through the Python API."""
    ratings = [
        {"user": user, "item": number, "rating": score}
        for user, scores in enumerate(SCORES, 1)
        for number, score in enumerate(scores, 1)
        if score or (as_published and score == 0)
    ]
    tags = {"item": [1, 2, 3, 4, 5], "tags": ["|".join(map(str, tags)) for tags in TAGS_OF_ITEMS]}
    data = load(ratings, items=tags, scale=(0 if as_published else 1, 5))
    model = create(name, as_published=as_published).fit(data)
    predicted = model.predict([{"user": user, "item": number} for user, number in pairs])
    return dict(zip(pairs, predicted["prediction"], strict=True))


def test_weights_are_the_librarys_and_a_skip_counts_only_as_published(srh):
    for as_published, pairs in ((False, UNRATED), (True, UNRATED[:-1])):
        for algorithm, name in (
            (1, "collaborative"),
            (2, "content"),
            (3, "weighted"),
            (5, "cascade"),
        ):
            found = weights(
                listed(srh.run(algorithm, decimalPrecision=5, asPublished=as_published))
            )
            assert list(found) == pairs
            assert found == pytest.approx(library(name, pairs, as_published), abs=1e-5), name


def test_each_algorithm_stores_and_lists_its_own_rows(srh):
    full = {number: weights(listed(srh.run(number))) for number in (1, 2, 3, 5)}
    passing = {n: {pair: w for pair, w in full[n].items() if w >= 3} for n in full}
    assert all(0 < len(passing[n]) < len(UNRATED) for n in full)
    for algorithm, stored, shown in (
        (1, [full[1]], [1]),
        (2, [passing[2]], [2]),
        (3, [full[1], passing[2], passing[3]], [3]),
        (4, [full[1], passing[2]], [1, 2]),
        (5, [full[5]], [5]),
    ):
        before = srh.get("/projects/1")["lastMatrixId"]
        entries = srh.run(algorithm, "/async" if algorithm == 3 else "", passingScore=3)
        made = range(before + 1, srh.get("/projects/1")["lastMatrixId"] + 1)
        assert [
            weights(srh.rows(f"/recommendations/matrices/{number}")) for number in made
        ] == stored
        assert [entry["evaluatorId"] for entry in entries] == [1, 2, 3, 4] * len(shown)
        assert [weights(listed(entries[n : n + 4])) for n in range(0, len(entries), 4)] == [
            passing[n] for n in shown
        ]
        assert entries[-1]["matrixId"] == made[-1]

        offline = srh.run(algorithm, "/offline", passingScore=5)
        assert {entry["matrixId"] for entry in offline} == {None}
        assert [row for row in listed(offline) if row["weight"] >= 3] == listed(entries)
    row = listed(entries)[0]
    assert srh.get(f"/recommendations/{row['id']}").items() >= row.items()
    srh.run(5, "/async", 400)
    assert srh.run(1, "/offline", projectId=9) == []
    assert [entry["recommendations"] for entry in srh.run(9, "/offline")] == [[]] * 4


def test_weights_round_half_up_and_pages_count_entries(srh):
    exact = weights(listed(srh.run(2, decimalPrecision=5)))
    assert any(weight % 1 == 0.5 for weight in exact.values())
    for places in (0, 1):
        step = Decimal(10) ** -places
        expected = {
            p: float(Decimal(str(w)).quantize(step, ROUND_HALF_UP)) for p, w in exact.items()
        }
        assert weights(listed(srh.run(2, decimalPrecision=places))) == expected

    body = {"algorithmId": 4, "projectId": 1, "passingScore": 0}
    page = srh.post("/recommendations?page=1&size=3", body, 200)
    assert [(e["evaluatorId"], e["matrixId"]) for e in records(page)] == [(4, 4), (1, 5), (2, 5)]
    assert page["page"]["totalElements"] == 8
    before = srh.stored()
    srh.post("/recommendations?page=2", body, 400)
    assert srh.stored() == before


def test_projects_with_little_to_go_on(srh):
    srh.post("/projects", project("Books"))
    assert srh.run(3, projectId=3) == []
    srh.post("/itens", item(projectId=3))
    srh.join(1, 3)
    assert listed(srh.run(1, projectId=3)) == []

    # The two members of project 2 have rated no item in common, and no item there has a tag.
    assert [row["fallback"] for row in listed(srh.run(1, projectId=2))] == [True, True]
    assert "tags" in srh.run(2, status=400, projectId=2)["error"]
    srh.tag(6, 1)
    assert set(weights(listed(srh.run(2, projectId=2, asPublished=True))).values()) == {0}


def test_a_run_that_is_too_large_is_refused_before_any_work(srh, monkeypatch):
    srh.v1("POST", f"{V1}/users", [{"user": f"u{number}"} for number in range(996)])
    srh.v1("POST", f"{V1}/items", [{"item": f"i{number}"} for number in range(995)])
    monkeypatch.setattr(grid.Grid, "ratings", None)
    refusal = srh.run(3, status=400)["error"]
    assert "3,000,000 rows" in refusal
    assert f"{V1}/runs" in refusal


def test_a_run_blocks_nobody_and_keeps_nothing_of_what_is_deleted_meanwhile(srh, monkeypatch):
    started, resume, compute = threading.Semaphore(0), threading.Event(), srh_runs.compute

    def slowly(*arguments):
        started.release()
        assert resume.wait(PATIENCE)
        return compute(*arguments)

    monkeypatch.setattr(srh_runs, "compute", slowly)
    with ThreadPoolExecutor(6) as pool:
        runs = [pool.submit(srh.run, 1) for _ in range(6)]
        try:
            assert started.acquire(timeout=PATIENCE)
            srh.rate(1, 1, 4)
            srh.v1("DELETE", f"{V1}/users/2", status=204)
            srh.v1("DELETE", f"{V1}/items/3", status=204)
            assert srh.rows("/projects/1/evaluators", "id") == [1, 3, 4]
        finally:
            resume.set()
        results = [listed(run.result()) for run in runs]
    assert all(list(weights(rows)) == [(1, 4), (3, 5), (4, 1), (4, 2)] for rows in results)
    assert len({row["id"] for rows in results for row in rows}) == 24
    assert len(srh.stored()["srh_recommendations"]) == 24
