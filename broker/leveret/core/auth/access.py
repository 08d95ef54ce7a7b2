"""Who may do what in one vhost."""

from dataclasses import asdict

from leveret.core.auth.users import Permission, TopicPermission
from leveret.core.log.journal import Journal, definition_key


class Access:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.permissions: dict[str, Permission] = {}
        self.topic_permissions: dict[tuple[str, str], TopicPermission] = {}
        # Sessions remember the checks that they passed until this moves.
        self.version = 0

    def grant(self, permission: Permission) -> None:
        self.permissions[permission.user] = permission
        self._store(asdict(permission), "permission", permission.user)

    def revoke(self, user: str) -> None:
        if self.permissions.pop(user, None):
            self._store(None, "permission", user)

    def grant_topic(self, permission: TopicPermission) -> None:
        self.topic_permissions[permission.user, permission.exchange] = permission
        self._store(asdict(permission), "topic-permission", permission.user, permission.exchange)

    def revoke_topics(self, user: str, exchange: str | None = None) -> None:
        for key in list(self.topic_permissions):
            if key[0] == user and exchange in (None, key[1]):
                del self.topic_permissions[key]
                self._store(None, "topic-permission", *key)

    def users(self) -> set[str]:
        return {*self.permissions, *(user for user, _ in self.topic_permissions)}

    def forget(self, user: str) -> None:
        self.revoke(user)
        self.revoke_topics(user)

    def _store(self, record: dict[str, str] | None, *key: str) -> None:
        self.version += 1
        self._journal.define(definition_key(*key), record)
