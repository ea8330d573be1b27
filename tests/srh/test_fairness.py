import csv

import numpy as np
import pytest

from tests.srh.support import SCORES, item, listed, open_srh, person, project, weights

GROUPS = {"ProjectId": 1, "AlgorithmId": 1, "Groups": [[1, 4], [2, 3]]}
FEEDBACK = {(1, 3): 1, (1, 4): 2, (2, 2): 5, (2, 4): 4, (3, 5): 3, (4, 1): 2}

# R_pol, R_indv and R_grp in the authors' workbook.
WORKBOOK = {
    1: (1.46444, 1.84963, 0.005470),
    2: (2.03283, 13.94690, 0.004411),
    3: (1.60467, 2.80899, 0.002872),
    4: (2.01926, 13.61727, 0.005836),
    5: (1.46504, 1.78674, 0.006090),
}


def measures(srh, algorithm, groups=GROUPS["Groups"]):
    return (
        srh.get(f"/rpols/1/{algorithm}"),
        srh.get(f"/rindvs/1/{algorithm}"),
        srh.post("/rgrps/test", GROUPS | {"AlgorithmId": algorithm, "Groups": groups}, 200),
    )


def judge_all(srh, recommendations, scores):
    for row in recommendations:
        if (pair := (row["evaluatorId"], row["itemId"])) in scores:
            srh.judge(row, scores[pair])


def matrix_of(predicted):
    """SCORES, with predictions in the gaps, and NaN where there is neither."""
    return np.array(
        [
            [score or predicted.get((user, number), np.nan) for number, score in enumerate(row, 1)]
            for user, row in enumerate(SCORES, 1)
        ]
    )


def by_hand(matrix):
    errors = np.full(matrix.shape, np.nan)
    for (user, number), score in FEEDBACK.items():
        errors[user - 1, number - 1] = matrix[user - 1, number - 1] - score
    losses = np.nanmean(errors**2, axis=1)
    groups = [losses[[0, 3]].mean(), losses[[1, 2]].mean()]
    return np.nanvar(matrix, axis=0).mean(), losses.var(), np.var(groups)


def test_the_song_study_gives_the_workbooks_figures(database_url, real_data):
    def table(name):
        with (real_data / "songs" / f"{name}.csv").open(encoding="utf-8") as file:
            return list(csv.reader(file))[1:]

    with open_srh(database_url) as srh:
        srh.post("/users/admins", person("ada"))
        srh.post("/projects", project())
        tags = {}
        for number, names in table("items"):
            srh.post("/itens", item(f"Song {number}"))
            for name in names.split("|"):
                tags[name] = tags.get(name) or srh.post("/tags", {"name": name})["id"]
                srh.tag(number, tags[name])
        for number, _ in table("users"):
            srh.join(srh.post("/users/evaluators", person(f"fan{number}"))["id"])
        for rating in table("ratings"):
            srh.rate(*rating)

        feedback = {(int(user), int(number)): score for user, number, score in table("feedback")}
        judge_all(srh, listed(srh.run(1, asPublished=True)), feedback)
        parity = [list(range(first, 60, 2)) for first in (1, 2)]
        for algorithm, expected in WORKBOOK.items():
            srh.run(algorithm, decimalPrecision=2, asPublished=True)
            found = measures(srh, algorithm, parity)
            assert tuple(map(round, found, (5, 5, 6))) == expected, algorithm


def test_measures_cover_one_project_and_the_newest_run(srh):
    assert measures(srh, 1) == measures(srh, 9) == ("NaN",) * 3
    first = listed(srh.run(1, decimalPrecision=0))
    assert measures(srh, 1)[1:] == ("NaN", "NaN")
    judge_all(srh, first, FEEDBACK)
    assert measures(srh, 1) == pytest.approx(by_hand(matrix_of(weights(first))))

    second, content = (weights(listed(srh.run(number))) for number in (1, 2))
    srh.judge(listed(srh.run(1, projectId=2))[0], 5)
    assert second != weights(first)
    assert measures(srh, 1) == pytest.approx(by_hand(matrix_of(second)))
    assert measures(srh, 4) == pytest.approx(
        by_hand(np.fmin(matrix_of(second), matrix_of(content)))
    )

    with_gaps = matrix_of(weights(listed(srh.run(2, passingScore=3))))
    assert np.isnan(with_gaps).any()
    assert srh.get("/rpols/1/2") == pytest.approx(np.nanvar(with_gaps, axis=0).mean())

    srh.get("/rpols/9/1", 404)
    srh.post("/rgrps/test", GROUPS | {"Groups": [[1], [5]]}, 404)
    srh.post("/rgrps/test", GROUPS | {"Groups": [[1, 2], [2]]}, 400)


def test_each_evaluator_has_one_loss_however_large_their_id(srh):
    srh.v1("POST", "/v1/projects/srh-1/users", [{"user": f"u{number}"} for number in range(200)])
    scores = {(200, 1): 1, (200, 2): 5, (200, 3): 2, (201, 1): 4}
    judge_all(srh, recommendations := listed(srh.run(1)), scores)
    errors = np.array([weights(recommendations)[pair] - score for pair, score in scores.items()])
    expected = np.var([np.mean(errors[:3] ** 2), errors[3] ** 2])
    assert measures(srh, 1, [[200], [201]])[1:] == pytest.approx((expected, expected))


def test_getx1_narrows_the_gap_on_the_feedback_that_it_saw(srh):
    def adjusted(**fields):
        return np.array(srh.post("/rgrps/getx1", GROUPS | {"ListNumber": 50} | fields, 200))

    srh.post("/rgrps/getx1", GROUPS | {"ListNumber": 50}, 400)
    judge_all(srh, listed(srh.run(1)), FEEDBACK)
    base, before = matrix_of(weights(listed(srh.run(1)))), srh.stored()
    matrix, known = adjusted(), ~np.isnan(matrix_of({}))

    assert (matrix[known] == base[known]).all()
    assert 1 <= matrix.min() <= matrix.max() <= 5
    assert by_hand(matrix)[2] < by_hand(base)[2] / 100
    # Evaluator 1's predictions are too high on the whole.
    assert (matrix[0, 2:4] < base[0, 2:4]).all()
    assert (adjusted() == matrix).all()
    assert (adjusted(Seed=1) != matrix).any()
    assert srh.stored() == before

    # Rows and columns close up where ids have gaps.
    srh.delete("/users/evaluators/2")
    srh.v1("DELETE", "/v1/projects/srh-1/items/2", status=204)
    matrix = adjusted(Groups=[[1], [4]])
    assert matrix.shape == (3, 4)
    assert matrix[1].tolist() == [0] * 4
    assert matrix[2, 1:].tolist() == [4, 5, 2]
