"""Many callers at once, through two instances on one database."""

from concurrent.futures import ThreadPoolExecutor

from equirec.service.api import small_writes
from equirec.service.api.routes import rows
from equirec.service.app import create_app
from equirec.service.data.batches import write_together
from equirec.service.store.projects import lock_project
from tests.service.support import (
    MUSIC,
    PATIENCE,
    bearer,
    new_database,
    new_key,
    ok,
    open_client,
    open_service,
    wait_for,
)

WRITERS, ROUNDS = 16, 4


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


def test_writers_who_wait_for_a_long_upload_hold_up_no_reader(music, monkeypatch):
    crowd, arrived = 50, []  # More than the server has threads, or connections.
    monkeypatch.setattr(rows, "allow_upload", arrived.append)

    def write(number):
        ok(music.post(f"{MUSIC}/users", content=f"user\nlate{number}\n"))

    with ThreadPoolExecutor(crowd + 1) as pool:
        with music.app.state.service.database.write() as connection:
            lock_project(connection, "music")
            writers = [pool.submit(write, number) for number in range(crowd)]
            wait_for(lambda: len(arrived) == crowd)
            for path in ("/health", f"{MUSIC}/users/u1/recommendations", MUSIC):
                ok(pool.submit(music.get, path).result(PATIENCE))
            assert not any(writer.done() for writer in writers)
        for writer in writers:
            writer.result()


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

    monkeypatch.setattr(small_writes, "write_together", recording)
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
        return ok(music.get(f"{MUSIC}/users/{user}/recommendations", headers=headers), status)

    with ThreadPoolExecutor(WRITERS) as pool:
        assert list(pool.map(ask, asked)) == list(map(ask, asked))


def test_instances_that_start_together_make_one_schema_and_one_key(database_server, tmp_path):
    def boot(_):
        with open_service(url, admin_key=None) as service:
            service.migrate()
            return service.ensure_admin_key()

    with new_database(database_server, tmp_path) as url, ThreadPoolExecutor(3) as pool:
        assert len([key for key in pool.map(boot, range(3)) if key]) == 1
