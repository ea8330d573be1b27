"""Many callers at once, through two instances on one database."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Event
from types import SimpleNamespace

import pytest

from equirec.service import access, live_models
from equirec.service.api import fast_path, scheduling
from equirec.service.app import create_app
from equirec.service.data import erasure, exports, uploads
from equirec.service.data.uploads import write_together
from equirec.service.fairness import of_ratings
from equirec.service.store.projects import get_project
from tests.service.support import (
    MUSIC,
    PATIENCE,
    add_sample,
    bearer,
    new_database,
    new_key,
    ok,
    open_client,
    open_service,
    train,
    wait_for,
)

WRITERS, ROUNDS = 16, 2


def test_sixteen_writers_lose_nothing(music, trained_url):
    before = ok(music.get(MUSIC))["counts"]

    def write(writer):
        client, user = clients[writer % 2], f"writer{writer}"
        for turn in range(ROUNDS):
            # The same rows in opposite orders: what deadlocks a careless upsert.
            shared = [
                {"user": "all", "item": f"i{n}", "rating": 1 + writer % 5} for n in range(300)
            ]
            own = {"user": user, "item": f"i{turn}", "rating": 4}
            ok(client.post(f"{MUSIC}/ratings", json=[own, *shared[:: 1 if writer % 2 else -1]]))
            ok(client.post(f"{MUSIC}/feedback", json=[own | {"item": f"s{turn + 1}"}]))
            ok(client.post(f"{MUSIC}/users", json=[{"user": user, "attributes": {"turn": turn}}]))
            ok(client.get(f"{MUSIC}/users/{user}/recommendations"))

    with open_service(trained_url) as service, open_client(create_app(service)) as other:
        clients = music, other
        with ThreadPoolExecutor(WRITERS) as pool:
            list(pool.map(write, range(WRITERS)))
    added = {kind: count - before[kind] for kind, count in ok(music.get(MUSIC))["counts"].items()}
    own = WRITERS * ROUNDS
    assert added == {"users": WRITERS + 1, "items": 300, "ratings": own + 300, "feedback": own}
    last = ok(music.get(f"{MUSIC}/ratings?user=all&limit=300"))["data"]
    assert len({row["rating"] for row in last}) == 1


def test_no_projects_work_holds_up_the_reads_of_another(music, monkeypatch):
    """Every kind of work stops halfway, with more callers behind it than there are connections."""
    other, crowd = "/v1/projects/other", 16
    add_sample(music, "other")
    train(music, "other", recommender="baseline", folds=2)
    pairs = [{"user": "u1", "item": "s1"}]
    reads = [
        partial(music.get, "/health"),
        partial(music.get, f"{other}/users/u1/recommendations?log=false"),
        partial(music.get, f"{other}/users/unknown/recommendations?log=false"),
        partial(music.post, f"{other}/predictions", json=pairs),
        partial(music.get, f"{other}/ratings"),
    ]
    expected, stopped, arrived, go = [ok(read()) for read in reads], set(), [], Event()

    def stop_at(module, name):
        def stopping(*arguments, **options):
            stopped.add(name)
            go.wait()
            return function(*arguments, **options)

        function = getattr(module, name)
        monkeypatch.setattr(module, name, stopping)

    def authorize(grant, role, project_id, authorize=access.authorize):
        arrived.append(project_id)
        authorize(grant, role, project_id)

    # The first of each row stops where it says. The rest wait behind it, or behind its lock.
    work = [
        (uploads, "put_rows", partial(music.post, f"{MUSIC}/users", content="user\nlate\n")),
        (erasure, "delete_users", partial(music.post, f"{MUSIC}/erasures", json=["nobody"])),
        (exports, "all_rows", partial(music.get, f"{MUSIC}/users?format=csv")),
        (of_ratings, "judged_feedback", partial(music.get, f"{MUSIC}/fairness")),
        (live_models, "read_model", partial(music.get, f"{MUSIC}/users/u1/recommendations")),
    ]
    more = [
        partial(music.post, f"{MUSIC}/predictions", json=pairs),
        partial(music.post, f"{MUSIC}/feedback", json=[pairs[0] | {"rating": 3}]),
        partial(music.post, f"{MUSIC}/runs", json={"group": "gender"}),
    ]
    monkeypatch.setattr(access, "authorize", authorize)
    with ThreadPoolExecutor(10 * crowd) as pool:
        try:
            callers = []
            for module, name, call in work:
                stop_at(module, name)
                callers.append(pool.submit(call))
                wait_for(lambda name=name: name in stopped)
            callers += [pool.submit(c) for c in [*more, *(call for *_, call in work)] * crowd]
            wait_for(lambda: len(arrived) == len(callers))
            assert [ok(pool.submit(read).result(PATIENCE)) for read in reads] == expected
            assert not any(caller.done() for caller in callers)
        finally:
            go.set()
        assert all(caller.result().is_success for caller in callers)


def test_small_writes_share_a_commit_and_each_gets_its_own_outcome(music, monkeypatch):
    def recording(service, project_id, kind, bodies):
        sizes.append(len(bodies))
        return write_together(service, project_id, kind, bodies)

    def row(user, rating=3, **more):
        return {"user": user, "item": "s1", "rating": rating, "timestamp": 100} | more

    ok(music.post(f"{MUSIC}/ratings", json=[row("same"), row("changed"), row("older")]))
    sizes, service = [], music.app.state.service
    expected = [
        ([row("same")], (0, 0, 1)),
        ([row("changed", 4), row("new")], (1, 1, 0)),
        ([row("older", 1, timestamp=50)], (0, 0, 1)),
        ([row("fine")], (1, 0, 0)),
    ]
    bodies = [body for body, _ in expected]
    together = write_together(service, "music", "ratings", bodies)
    assert [(each.new, each.changed, each.ignored) for each in together] == [c for _, c in expected]
    mixed = [[row("twice", 1)], [row("spoilt"), row("bad", 9)], [row("twice", 2)], [row("last")]]
    first, refused, second, last = write_together(service, "music", "ratings", mixed)
    assert (first.new, second.changed, last.new) == (1, 1, 1)
    assert str(refused).startswith("Row 2, field 'rating'")
    ok(music.get(f"{MUSIC}/users/spoilt"), 404)

    monkeypatch.setattr(fast_path, "write_together", recording)
    with ThreadPoolExecutor(WRITERS) as pool:
        sent = pool.map(lambda n: music.post(f"{MUSIC}/ratings", json=[row(f"w{n}")]), range(64))
        assert [ok(reply)["new"] for reply in sent] == [1] * 64
    assert sum(sizes) == 64 > len(sizes)


def test_an_upload_never_lands_in_a_later_project_of_the_same_id(client, monkeypatch):
    def replace_project(frame):
        ok(client.delete(MUSIC), 204)
        ok(client.post("/v1/projects", json={"id": "music", "scale": [0, 1]}), 201)
        return frame

    ok(client.post("/v1/projects", json={"id": "music", "scale": [1, 5]}), 201)
    monkeypatch.setattr("equirec.service.data.frames.each_once", replace_project)
    ok(client.post(f"{MUSIC}/ratings", content="user,item,rating\nu,i,5\n"), 404)
    assert not any(ok(client.get(MUSIC))["counts"].values())


def test_requests_for_lists_never_get_each_others_answers(music):
    callers = [(music.headers, 200), (new_key(music, "read"), 200), (bearer("wrong"), 401)]
    asked = [(f"u{n % 7 + 1}", *callers[n % 3]) for n in range(105)]

    def ask(question):
        user, headers, status = question
        reply = ok(music.get(f"{MUSIC}/users/{user}/recommendations", headers=headers), status)
        return reply | {"list": None}

    with ThreadPoolExecutor(WRITERS) as pool:
        assert list(pool.map(ask, asked)) == list(map(ask, asked))


def test_instances_that_start_together_make_one_schema_and_one_key(database_server, tmp_path):
    def boot(_):
        with open_service(url, admin_key=None) as service:
            service.migrate()
            return service.ensure_admin_key()

    with new_database(database_server, tmp_path) as url, ThreadPoolExecutor(3) as pool:
        assert len([key for key in pool.map(boot, range(3)) if key]) == 1


def test_a_reading_is_of_one_snapshot(music):
    service = music.app.state.service
    with service.reading("music") as (connection, before):
        ok(music.post(f"{MUSIC}/users", json=[{"user": "late"}]))
        assert get_project(connection, "music") == before != service.project("music")


@pytest.mark.parametrize(("job_seconds", "pauses"), [(0.03, [0.1]), (0.001, [])])
def test_a_writer_gives_way_only_to_a_loop_that_is_busy_with_lists(
    monkeypatch, job_seconds, pauses
):
    def advance(seconds):
        clock[0] += seconds

    async def pause(seconds):
        paused.append(seconds)

    async def write():
        shared = scheduling.Scheduler()
        async with shared.yielding_to_lists():
            await shared.on_loop("music", partial(advance, job_seconds))
            advance(0.01)

    clock, paused = [0.0], []
    monkeypatch.setattr(scheduling, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    monkeypatch.setattr(scheduling.asyncio, "sleep", pause)
    asyncio.run(write())
    assert paused == pauses


def test_projects_take_turns_on_the_loop_and_a_job_fails_alone(monkeypatch):
    async def ask():
        shared, jobs = scheduling.Scheduler(), [("big", n) for n in range(3)] + [("small", 0)]
        asked = [shared.on_loop("big", lambda: 1 / 0)]
        asked += [shared.on_loop(job[0], partial(done.append, job)) for job in jobs]
        asked.pop(2).cancel()
        return await asyncio.gather(*asked, return_exceptions=True)

    done = []
    monkeypatch.setattr(scheduling, "_SECONDS_A_ROUND", 0)
    failure, *others = asyncio.run(ask())
    assert (type(failure), others) == (ZeroDivisionError, [None] * 3)
    assert done == [("small", 0), ("big", 0), ("big", 2)]
