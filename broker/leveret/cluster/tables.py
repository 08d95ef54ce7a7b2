"""The store as one node of a cluster uses it: every commit checks its vhost's lease."""

import json
import secrets

from leveret.core.log.batch import Batch, Snapshot
from leveret.core.node import NODE_SCOPE
from leveret.core.vhost import VHOST_KEY
from leveret.store.errors import Fenced
from leveret.store.link import Link
from leveret.store.postgres import PostgresTables

LEASE_SECONDS = 5
RENEWED = f"clock_timestamp() + interval '{LEASE_SECONDS} seconds'"


class LeasedTables(PostgresTables):
    def __init__(self, url: str) -> None:
        # New at each start, so that a node never mistakes its past leases for its own.
        self.node_id = f"leveret-{secrets.token_hex(8)}"
        super().__init__(Link(url, self.node_id))
        self.epochs: dict[str, int] = {}

    def acquire(self, scope: str) -> Snapshot | None:
        """Take a lease that has lapsed, and raise its epoch. None if another node holds it."""
        free = "scope = ? AND (expires < clock_timestamp() OR owner = ?)"
        values = [json.dumps(scope), self.node_id]
        # A frozen owner may be in the middle of a commit, holding locks.
        self.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity, leases"
            f" WHERE application_name = owner AND usename = current_user AND {free} AND owner <> ?",
            [*values, self.node_id],
        )
        with self.transaction():
            # This lock waits for the old owner's last commit, and makes its next one fail.
            if not self.execute(f"SELECT 1 FROM leases WHERE {free} FOR UPDATE", values).fetchone():
                return None
            (epoch,) = self.execute(
                f"UPDATE leases SET owner = ?, epoch = nextval('lease_epochs'), expires = {RENEWED}"
                " WHERE scope = ? RETURNING epoch",
                values[::-1],
            ).fetchone()
        self.epochs[scope] = epoch
        return self.load(scope)[scope]

    def release(self, scope: str) -> None:
        with self.transaction():
            self.execute(
                "UPDATE leases SET owner = '', expires = '-infinity' WHERE scope = ? AND epoch = ?",
                [json.dumps(scope), self.epochs.get(scope, 0)],
            )

    def _check_ownership(self, scope: str, batch: Batch) -> None:
        if scope == NODE_SCOPE:  # Any node may change users. The others see the version move.
            if self.has_lost_first_turn():
                raise Fenced(scope)
            self.execute("UPDATE cluster SET shared_version = shared_version + 1")
            return
        name = json.dumps(scope)
        fence = "SELECT 1 FROM leases WHERE scope = ? AND epoch = ? FOR KEY SHARE"
        if not self.execute(fence, [name, self.epochs.get(scope, 0)]).fetchone():
            if batch.definitions.get(VHOST_KEY) is None or not (
                created := self.create_lease(scope, self.node_id)
            ):
                raise Fenced(scope)
            self.epochs[scope] = created
        if batch.definitions.get(VHOST_KEY, {}) is None:
            self.execute("DELETE FROM leases WHERE scope = ?", [name])

    def create_lease(self, scope: str, owner: str) -> int | None:
        expires = RENEWED if owner else "'-infinity'"
        row = self.execute(
            f"INSERT INTO leases VALUES (?, ?, nextval('lease_epochs'), {expires})"
            " ON CONFLICT DO NOTHING RETURNING epoch",
            [json.dumps(scope), owner],
        ).fetchone()
        return row[0] if row else None
