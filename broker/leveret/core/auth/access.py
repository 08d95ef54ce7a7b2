"""Who may do what in one vhost."""

from dataclasses import asdict

from leveret.core.auth.users import Permission, TopicPermission
from leveret.core.log.batch import definition_key
from leveret.core.log.records import Records
from leveret.core.log.ticket import Ticket
from leveret.core.log.track import Track


class Access:
    def __init__(self, track: Track) -> None:
        self._track = track
        self.permissions: dict[str, Permission] = {}
        self.topic_permissions: dict[tuple[str, str], TopicPermission] = {}
        # Sessions remember the checks that they passed until this moves.
        self.version = 0
        # The users whose topic permissions are newer than their subscriptions' last check.
        self.topics_to_enforce: set[str] = set()

    def recover(self, records: Records) -> None:
        for (user,), record in records.of("permission"):
            self.permissions[user] = Permission(**record)
        for (user, exchange), record in records.of("topic-permission"):
            self.topic_permissions[user, exchange] = TopicPermission(**record)

    def grant(self, permission: Permission) -> Ticket:
        self.permissions[permission.user] = permission
        return self._store(asdict(permission), "permission", permission.user)

    def revoke(self, user: str) -> Ticket | None:
        return self._store(None, "permission", user) if self.permissions.pop(user, None) else None

    def grant_topic(self, permission: TopicPermission) -> Ticket:
        key = permission.user, permission.exchange
        self.topic_permissions[key] = permission
        self.topics_to_enforce.add(permission.user)
        return self._store(asdict(permission), "topic-permission", *key)

    def revoke_topics(self, user: str, exchange: str | None = None) -> Ticket | None:
        ticket: Ticket | None = None
        for key in list(self.topic_permissions):
            if key[0] == user and exchange in (None, key[1]):
                del self.topic_permissions[key]
                ticket = self._store(None, "topic-permission", *key)
        return ticket

    def users(self) -> set[str]:
        return {*self.permissions, *(user for user, _ in self.topic_permissions)}

    def forget(self, user: str) -> Ticket | None:
        ticket = self.revoke(user)
        return self.revoke_topics(user) or ticket

    def _store(self, record: dict[str, str] | None, *key: str) -> Ticket:
        self.version += 1
        return self._track.define(definition_key(*key), record)
