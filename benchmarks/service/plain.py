"""`equirec`, without the paths that go around FastAPI; and with PLAIN=all, around SQLAlchemy."""

import os

from equirec.cli import main
from equirec.service import app
from equirec.service.store.lookups import PooledLookups

app.ListsFirst = app.SmallWritesFirst = lambda app: app
if os.environ["PLAIN"] == "all":
    app.open_lookups = PooledLookups

if __name__ == "__main__":
    main()
