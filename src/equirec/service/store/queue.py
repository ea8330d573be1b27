"""The queue of runs: DBOS, in the service's own database."""

from contextlib import ExitStack
from functools import cached_property

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer

from equirec.service.store.connections import configuring_other_pools
from equirec.service.store.database import MIGRATIONS, Database, last_revision

APPLICATION = "equirec"
QUEUE = "runs"
WORKFLOW = "run"
# A worker takes only the jobs of its own version, so none that an upgrade has fenced off takes any.
VERSION = last_revision(MIGRATIONS)


def run_of(job_id: str) -> str:
    return job_id.partition("@")[0]


class RunQueue:
    def __init__(self, database: Database) -> None:
        self._database = database

    def migrate(self) -> None:
        with ExitStack() as guards:
            if not self._database.is_sqlite:
                # Its own lock is a session's, which a pooler does not keep.
                guards.enter_context(self._database.migrating())
                guards.enter_context(configuring_other_pools())
            DBOS.migrate(self._database.url.render_as_string(hide_password=False))

    def add(self, connection: sa.Connection, run_id: str) -> None:
        """Queue a run in the transaction that creates it, so that neither exists alone.

        A run that this version has queued already is left as it is.
        """
        self._client.enqueue_in_transaction(
            connection,
            {
                "queue_name": QUEUE,
                "workflow_name": WORKFLOW,
                "workflow_id": f"{run_id}@{VERSION}",
                "app_version": VERSION,
            },
            run_id,
        )

    @cached_property
    def _client(self) -> DBOSClient:
        return DBOSClient(
            system_database_engine=self._database.engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=APPLICATION,
            lazy=True,
            retry_connection_errors=False,
        )
