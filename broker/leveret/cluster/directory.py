"""Which nodes are alive, and which owns each vhost, by the database's clock."""

import json
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from leveret.cluster.tables import RENEWED
from leveret.store.link import Link


class Peer(NamedTuple):
    id: str
    name: str
    host: str
    port: int


class Lease(NamedTuple):
    owner: str | None  # None once it has lapsed.
    epoch: int


@dataclass
class Directory:
    peers: dict[str, Peer] = field(default_factory=dict)
    leases: dict[str, Lease] = field(default_factory=dict)
    shared_version: int = -1
    secret: str = field(default="", repr=False)

    def owner_of(self, vhost: str) -> Peer | None:
        lease = self.leases.get(vhost)
        return self.peers.get(lease.owner or "") if lease else None

    def loads(self) -> Counter[str]:
        owners = Counter(lease.owner for lease in self.leases.values())
        return Counter({peer: owners[peer] for peer in sorted(self.peers)})


def renew(link: Link, me: Peer, epochs: list[int]) -> Directory:
    """Say that this node is alive and still serves these leases, and see what the others say."""
    try:
        with link.transaction():
            link.execute(
                f"INSERT INTO nodes VALUES (?, ?, ?, ?, {RENEWED})"
                " ON CONFLICT (id) DO UPDATE SET expires = excluded.expires",
                me,
            )
            link.execute(
                f"UPDATE leases SET expires = {RENEWED}"
                " WHERE owner = ? AND epoch = ANY(?::bigint[])",
                [me.id, epochs],
            )
            link.execute(
                "DELETE FROM nodes WHERE id IN (SELECT id FROM nodes"
                " WHERE expires < clock_timestamp() - interval '1 hour'"
                " AND NOT EXISTS (SELECT 1 FROM pg_stat_activity WHERE application_name = id)"
                " FOR UPDATE SKIP LOCKED)"
            )
        # A frozen node can stop half way through a statement, where no timeout reaches it.
        link.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity, nodes"
            " WHERE application_name = id AND usename = current_user"
            " AND expires < clock_timestamp() AND pid IN (SELECT unnest(pg_blocking_pids(pid))"
            " FROM pg_stat_activity WHERE wait_event_type = 'Lock')"
        )
        peers = link.execute(
            "SELECT id, name, host, port FROM nodes WHERE expires > clock_timestamp()"
        ).fetchall()
        leases = link.execute(
            "SELECT scope, CASE WHEN expires > clock_timestamp() THEN owner END, epoch FROM leases"
        ).fetchall()
        [(shared_version, secret)] = link.execute(
            "SELECT shared_version, secret FROM cluster"
        ).fetchall()
    except Exception as error:
        raise link.translate(error) from None
    return Directory(
        {row[0]: Peer(*row) for row in peers},
        {json.loads(scope): Lease(owner, epoch) for scope, owner, epoch in leases},
        shared_version,
        secret,
    )


def leave(link: Link, me: Peer) -> None:
    try:
        link.execute("DELETE FROM nodes WHERE id = ?", [me.id])
    except Exception as error:
        raise link.translate(error) from None
