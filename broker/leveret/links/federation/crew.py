"""Gives each exchange and queue of a vhost the links that its policy asks for."""

from collections import OrderedDict
from functools import partial

from leveret.core.base.scheduler import Task
from leveret.core.queues.policies import FEDERATION_KEYS, Policy
from leveret.core.queues.queue import Queue
from leveret.core.queues.work import WorkQueue
from leveret.core.routing.destination import Binding, Destination
from leveret.core.routing.exchange import BRIDGE, Exchange
from leveret.core.vhost import Vhost
from leveret.links.crew import Crew
from leveret.links.federation.exchanges import ExchangeLink
from leveret.links.federation.link import Charter, FederationLink
from leveret.links.federation.queues import QueueLink
from leveret.links.federation.upstreams import ONE, SET, Catalogue
from leveret.links.harbour import Harbour
from leveret.links.link import log

MAX_LINKS = 10_000
# Starting a link is as much work as so many of the scheduler's steps.
STEPS_PER_LINK = 25

# The kind and name of what is federated, the upstream's name, and the name of the origin there.
LinkKey = tuple[str, str, str, str]


class Federation(Crew[FederationLink]):
    def __init__(self, harbour: Harbour, vhost: Vhost) -> None:
        super().__init__(harbour, vhost)
        self._catalogue = Catalogue(vhost.name, {}, {})
        self._cluster_name = ""
        self._keys: dict[Destination, list[LinkKey]] = {}
        self._changed: OrderedDict[Exchange | Queue, None] = OrderedDict()
        self._task = Task(harbour.node.scheduler, self._follow_changes)
        self._is_full = False
        vhost.on_change = self._note
        vhost.bindings.on_change = self._binding_changed

    def review(self) -> None:
        vhost, before = self.vhost, self._catalogue
        now = vhost.parameters.of(ONE), vhost.parameters.of(SET), self.harbour.node.cluster_name()
        if now != (before.upstreams, before.sets, self._cluster_name):
            self._catalogue, self._cluster_name = Catalogue(vhost.name, *now[:2]), now[2]
            self._changed.update(dict.fromkeys(vhost.exchanges.values()))
            self._changed.update(dict.fromkeys(vhost.queues.values()))
            self._task.soon()

    def close(self, *, for_good: bool = False) -> None:
        self.vhost.on_change = self.vhost.bindings.on_change = None
        self._task.close()
        self._keys.clear()
        super().close(for_good=for_good)

    # What the core tells it.

    def _note(self, resource: Exchange | Queue) -> None:
        self._changed[resource] = None
        self._task.soon()

    def _binding_changed(self, binding: Binding, is_new: bool) -> None:
        for link in self._links_of(binding.origin):
            if isinstance(link, ExchangeLink):
                link.binding_changed(binding, is_new)

    def _hunger_changed(self, queue: Queue) -> None:
        for link in self._links_of(queue):
            if isinstance(link, QueueLink):
                link.follow_hunger()

    def _links_of(self, resource: Destination) -> list[FederationLink]:
        return [self.links[key] for key in self._keys.get(resource, ())]

    # Which links there are.

    def _follow_changes(self) -> None:
        steps = self._task.scheduler.share
        while self._changed and not self.vhost.closing:
            if steps <= 0:
                self._task.soon()
                return
            resource, _ = self._changed.popitem(last=False)
            wanted = self._charters(resource)
            self._follow(resource, wanted)
            steps -= 1 + STEPS_PER_LINK * len(wanted)

    def _follow(self, resource: Exchange | Queue, wanted: dict[LinkKey, Charter]) -> None:
        in_use = {origin for charter in wanted.values() for origin in _origins(charter)}
        heirs = [key for key in wanted if key not in self.links]
        for key in self._keys.pop(resource, ()):
            if key not in wanted:
                link = self.links[key]
                link.tell_removed()
                if heirs:  # A new link replaces it as after a change of address, backlog and all.
                    self.links[heirs.pop(0)] = self.links.pop(key)
                else:
                    self.remove(key, for_good=in_use.isdisjoint(_origins(link.charter)))
        if keys := [key for key, charter in wanted.items() if self._ensure(key, charter)]:
            self._keys[resource] = keys
        if isinstance(resource, WorkQueue) and not keys:
            resource.feeder = None
        elif isinstance(resource, WorkQueue) and resource.feeder is None:
            resource.feeder = Task(self._task.scheduler, partial(self._hunger_changed, resource))

    def _charters(self, resource: Exchange | Queue) -> dict[LinkKey, Charter]:
        policy, kind, name = self._policy_of(resource), resource.kind, resource.name
        if policy is None:
            return {}
        catalogue = self._catalogue
        upstreams = [catalogue.upstream(each, kind, name) for each in catalogue.members(policy)]
        return {
            (kind, name, each.name, each.origin): Charter(
                resource, each, policy.name, self._cluster_name
            )
            for each in upstreams
        }

    def _policy_of(self, resource: Exchange | Queue) -> Policy | None:
        """Never for what links declare, nor for the bridge to Redis, which RabbitMQ lacks."""
        if resource.deleted or not self._catalogue.upstreams:
            return None
        applied = partial(self.vhost.policies.applied, resource.name, operator=False)
        if isinstance(resource, Exchange):
            return None if resource.internal or resource.name in ("", BRIDGE) else applied(None)
        policy = None if "x-internal-purpose" in resource.arguments else applied(resource.type)
        if policy is None or isinstance(resource, WorkQueue):
            return policy
        if policy.definition.keys() & FEDERATION_KEYS:
            self.harbour.node.notices.warn(resource.name, "a stream cannot be federated")
        return None

    def _ensure(self, key: LinkKey, charter: Charter) -> bool:
        """Returns whether there is such a link now."""
        old, resource = self.links.get(key), charter.resource
        if old is None and len(self.links) >= MAX_LINKS:
            if not self._is_full:
                log.warning(
                    "vhost %r is at its limit of %d federation links", self.vhost.name, MAX_LINKS
                )
            self._is_full = True
            return False
        if old is not None and old.charter == charter:
            return True
        if isinstance(resource, WorkQueue):
            self.add(key, QueueLink(self.harbour, self.vhost, charter, resource))
        elif isinstance(resource, Exchange):
            link = ExchangeLink(self.harbour, self.vhost, charter, resource)
            link.whereabouts = old.whereabouts if isinstance(old, ExchangeLink) else None
            self.add(key, link)
        return True


def _origins(charter: Charter) -> list[tuple[str, str]]:
    return [(uri.shown, charter.upstream.origin) for uri in charter.upstream.uris]
