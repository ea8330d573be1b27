"""A project has two doors, and what goes through one shows at the other."""

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from equirec.data.writing import csv_bytes
from equirec.service.app import create_app
from equirec.service.srh import tables
from equirec.service.store.models import read_model
from tests.service.support import ok, on_sqlite, open_client, small_sample, train
from tests.srh.support import PASSWORD, V1, Srh, item, listed, person, project, weights


def test_v1_sees_everything_but_skips(srh):
    assert srh.get("/projects/1")["equirecId"] == "srh-1"
    srh.change("/projects/1", name="Renamed")
    srh.change("/itens/2", name="Second")
    srh.change("/tags/1", name="Rock & roll")
    srh.delete("/itens/4/tags/2")
    srh.delete("/tags/3")
    srh.rate(1, 1, 0)
    assert srh.v1("GET", V1)["name"] == "Renamed"
    assert srh.v1("GET", V1)["counts"] == {"users": 4, "items": 5, "ratings": 12, "feedback": 0}
    items = srh.v1("GET", f"{V1}/items")["data"]
    assert (items[1]["name"], items[1]["tags"]) == ("Second", ["Rock & roll", "Pop"])
    assert items[3]["tags"] == items[4]["tags"] == []

    # One score for a pair, whichever run's recommendation was rated.
    for score, run in ((2, srh.run(1)), (4, srh.run(2))):
        srh.judge(listed(run)[0], score)
    assert srh.rows("/recommendationratings", "score") == [4, 4]
    srh.delete("/recommendationratings/1")
    assert srh.v1("GET", f"{V1}/feedback/1/1")["rating"] == 4
    srh.delete("/recommendationratings/2")
    srh.v1("GET", f"{V1}/feedback/1/1", status=404)


def test_what_v1_does_while_the_adapter_is_off_shows_afterwards(srh):
    recommendations = listed(srh.run(1))
    for recommendation in recommendations:
        srh.judge(recommendation, 3)
    srh.run(1, projectId=2)
    srh.rate(2, 4, 0)

    with open_client(create_app(srh.service)) as v1:
        for path in ("users/4", "items/3", "ratings/1/1", "feedback/2/2"):
            ok(v1.delete(f"{V1}/{path}"), 204)
        ok(v1.delete("/v1/projects/srh-2"), 204)
        # Gone from the tables at once, and not only from the replies.
        stored = srh.stored()
        assert sorted(row[2:4] for row in stored["srh_recommendations"]) == [
            (1, 4),
            (2, 2),
            (2, 4),
            (3, 5),
        ]
        assert stored["srh_skips"] == {(4, 2)}

        far_ahead = {"timestamp": 10**10}
        ok(v1.post(f"{V1}/ratings", json=[{"user": 2, "item": 4, "rating": 2} | far_ahead]))
        ok(v1.post(f"{V1}/ratings", json=[{"user": 5, "item": 6, "rating": 3}]))
        ok(v1.post(f"{V1}/feedback", json=[{"user": 1, "item": 4, "rating": 5}]))
        ok(v1.post(f"{V1}/items", json=[{"item": 1, "name": "First", "tags": ["Jazz", "Pop"]}]))
        ok(v1.post("/v1/projects", json={"id": "srh-2"}), 201)

    assert srh.rows("/projects", "id") == [1]
    assert srh.rows("/itens", "name") == ["First", "Song 2", "Song 4", "Song 5", "6"]
    assert srh.rows("/itens/1/tags", "name") == ["Pop", "Jazz"]
    assert srh.rows("/itemratings/evaluators/4") == []
    assert srh.rows("/itemratings/evaluators/1", "itemId") == [2, 5]
    assert srh.rows("/itemratings/itens/4", "score") == [2, 4]
    assert srh.rate(2, 4, 1)["score"] == 1
    assert srh.rows("/recommendationratings", "score") == [5, 3, 3]
    assert srh.get("/rindvs/1/1") > 0

    # The user "5" is not the evaluator 5, who can still join.
    assert srh.rows("/itemratings/itens/8", "evaluatorId") == [6]
    srh.join(5)
    assert srh.rows("/projects/1/evaluators", "login") == ["fan1", "fan2", "fan3", "fan5", "5"]
    assert srh.rows("/itemratings/evaluators/5") == []
    assert [entry["evaluatorId"] for entry in srh.run(3)] == [1, 2, 3, 5, 6]


def test_a_user_from_v1_goes_with_v1s_unless_an_admin_gave_them_an_account(srh):
    srh.v1("POST", f"{V1}/users", [{"user": "ana@example.org"}, {"user": "bob@example.org"}])
    Srh(srh.client, "kiosk").put("/users/evaluators/7", person("bob"), 400)
    srh.post("/evaluators/login", {"login": "ana@example.org", "password": PASSWORD}, 400)
    srh.put("/users/evaluators/7", person("bob"))
    for user in ("ana", "bob"):
        srh.v1("DELETE", f"{V1}/users/{user}@example.org", status=204)
    assert "ana@" not in str(srh.stored())
    assert srh.post("/evaluators/login", person("bob"), 200)["userId"] == 7
    srh.get("/projects/1/evaluators/7", 404)


def test_the_routes_reach_no_other_project(srh):
    other = "/v1/projects/srh-3"
    lists = "/projects", "/itens", "/tags", "/itemratings", "/users/evaluators"
    before = [srh.rows(path) for path in lists]
    srh.v1("POST", "/v1/projects", {"id": "srh-3"}, 201)
    srh.v1("POST", f"{other}/items", [{"item": 1, "tags": ["Rock", "Secret"]}])
    srh.v1("POST", f"{other}/ratings", [{"user": 1, "item": 1, "rating": 5}])
    untouched = [srh.v1("GET", f"{other}/{kind}") for kind in ("users", "items", "ratings")]
    assert [srh.rows(path) for path in lists] == before
    srh.run(1, status=404, projectId=3)

    assert srh.post("/projects", project())["equirecId"] == "srh-3-2"
    srh.post("/itens", item(projectId=3))
    for path in ("/projects/3", "/tags/1", "/users/evaluators/1"):
        srh.delete(path)
    assert [srh.v1("GET", f"{other}/{kind}") for kind in ("users", "items", "ratings")] == untouched


def test_a_live_model_records_feedback_and_forgets_a_deleted_evaluator(srh):
    for kind, table in small_sample().items():
        srh.v1("POST", f"{V1}/{kind}", files={"file": csv_bytes(table)})
    run = train(srh.client, "srh-1", recommender="baseline", folds=2)
    assert run["live"], run["error"]
    for path in ("users/u1", "items/s1"):
        srh.v1("GET", f"{V1}/{path}")

    entries = srh.post(
        "/recommendations?size=1", {"algorithmId": 2, "projectId": 1, "passingScore": 4.9}, 200
    )
    recommendation = srh.get("/recommendations")["_embedded"]["recommendations"][0]
    assert entries["page"]["totalElements"] == 204
    srh.judge(recommendation, 4)
    assert srh.v1("GET", f"{V1}/feedback")["data"][0]["run"] == run["id"]

    srh.delete("/users/evaluators/1")
    srh.v1("GET", f"{V1}/users/1/recommendations", status=404)
    with srh.service.database.read() as connection:
        model = read_model(connection, run["id"])
    assert (model.knows("1"), model.knows("2")) == (False, True)


def test_algorithm_6_serves_the_live_run_and_its_feedback_is_judged_as_served(srh):
    assert "there is none" in srh.run(6, status=400)["error"]
    users = [{"user": n, "attributes": {"gender": "FM"[n % 2]}} for n in range(1, 5)]
    srh.v1("POST", f"{V1}/users", users)
    run = train(srh.client, "srh-1", recommender="baseline", folds=2)
    assert run["live"], run["error"]
    served = listed(srh.run(6))
    pairs = [{"user": row["evaluatorId"], "item": row["itemId"]} for row in served]
    predicted = srh.v1("POST", f"{V1}/predictions", pairs)["data"]
    assert len(served) == 7
    assert [row["weight"] for row in served] == [row["prediction"] for row in predicted]

    assert train(srh.client, "srh-1", folds=2, group="50-50")["live"]
    srh.judge(served[0], 2)
    (stored,) = srh.v1("GET", f"{V1}/feedback")["data"]
    assert (stored["run"], stored["unseen"]) == (run["id"], True)
    assert (stored["prediction"], stored["base"]) == (served[0]["weight"], predicted[0]["base"])
    assert srh.post("/algorithms", {"name": "New", "typeRecommendation": "HYBRID"})["id"] == 7


def test_attributes_that_were_uploaded_before_an_evaluator_joins_are_theirs(srh):
    srh.v1("POST", f"{V1}/users", [{"user": 5, "attributes": {"gender": "F"}}])
    srh.rate(5, 1, 4)  # No member yet: the first rating joins them.
    assert srh.rows("/projects/1/evaluators", "login") == [f"fan{n}" for n in range(1, 6)]
    assert srh.v1("GET", V1)["counts"]["users"] == 5
    assert srh.v1("GET", f"{V1}/ratings/5/1")["rating"] == 4
    assert srh.v1("GET", f"{V1}/users/5")["attributes"] == {"gender": "F"}


def test_a_withdrawn_item_is_neither_listed_nor_recommended(srh):
    before = weights(listed(srh.run(1)))
    srh.v1("POST", f"{V1}/items", [{"item": 3, "available": False}])
    assert srh.rows("/projects/1/itens", "id") == [1, 2, 4, 5]
    assert 3 not in srh.rows("/users/evaluators/1/recommendations", "itemId")
    others = {pair: weight for pair, weight in before.items() if pair[1] != 3}
    assert (
        weights(listed(srh.run(1, "/offline"))) == weights(listed(srh.run(1))) == others != before
    )
    assert srh.get("/itens/3")["name"] == "Song 3"  # Whoever rated it still sees its name.


def test_the_migrations_build_the_declared_tables(srh):
    def is_ours(name, kind, parents):
        return kind != "table" or name in tables.metadata.tables

    with srh.service.database.read() as connection:
        context = MigrationContext.configure(
            connection, opts={"include_name": is_ours, "compare_server_default": True}
        )
        assert compare_metadata(context, tables.metadata) == []


def test_an_id_keeps_its_spelling_through_the_adapter(srh):
    wide = "\uff57ide"
    srh.v1("POST", f"{V1}/ratings", [{"user": wide, "item": wide, "rating": 3}])
    item_id, evaluator = (
        next(row["id"] for row in srh.rows(path) if row["name"] == wide)
        for path in ("/itens", "/users/evaluators")
    )
    srh.change(f"/itens/{item_id}", description="A song")
    srh.rate(evaluator, item_id, 5)
    rating = srh.v1("GET", f"{V1}/ratings/wide/wide")
    assert (rating["user"], rating["item"], rating["rating"]) == (wide, wide, 5)


@on_sqlite
def test_rewriting_the_tables_keeps_their_rows_and_triggers(srh):
    srh.run(1)
    srh.v1("DELETE", f"{V1}/users/1", status=204)
    before = srh.stored()
    srh.client.app.state.service.database.scrubber.scrub()
    assert srh.stored() == before
    assert 2 in srh.rows("/recommendations", "evaluatorId")
    srh.v1("DELETE", f"{V1}/users/2", status=204)
    assert 2 not in srh.rows("/recommendations", "evaluatorId")
