"""The queue of runs: DBOS, in the service's own database."""

from functools import cached_property

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer

from equirec.service.store.database import Database

APPLICATION = "equirec"
QUEUE = "runs"
WORKFLOW = "run"
# DBOS resumes only the work of its own version. Ours is one call, which any release can repeat.
VERSION = "1"


class RunQueue:
    def __init__(self, database: Database) -> None:
        self._database = database

    def migrate(self) -> None:
        DBOS.migrate(self._database.url.render_as_string(hide_password=False))

    def add(self, connection: sa.Connection, run_id: str) -> None:
        """Queue a run in the transaction that creates it, so that neither exists alone."""
        self._client.enqueue_in_transaction(
            connection,
            {
                "queue_name": QUEUE,
                "workflow_name": WORKFLOW,
                "workflow_id": run_id,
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
