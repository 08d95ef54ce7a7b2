"""Publishes wills, with the rights that their users have by then."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from leveret.core.auth.verdicts import Undecided
from leveret.core.base.actor import Actor
from leveret.core.base.errors import BrokerError, Refused
from leveret.core.devices.device import Device, Will
from leveret.core.devices.records import envelope_of
from leveret.core.devices.retained import Retained
from leveret.core.events.logbook import note
from leveret.core.publisher import Publisher, ignore_unroutable
from leveret.core.session import Session
from leveret.core.vhost import Vhost


class Wills:
    def __init__(self, vhost: Vhost, retained: Retained) -> None:
        self.delayed_bytes = 0
        self._vhost = vhost
        self._retained = retained
        # By client id: the weight of one that is delayed, how many await a verdict, and who waits.
        self._delayed: dict[str, int] = {}
        self._undecided: Counter[str] = Counter()
        self._followers: dict[str, list[Callable[[], None]]] = {}

    def delay_or_send(self, device: Device) -> None:
        """Its client is gone. It goes early rather than take memory that is not there."""
        will = device.will
        if will is not None and will.delay and self._vhost.commons.can_pin(will.message.weight()):
            self.delay(device)
        else:
            self.send(device)

    def delay(self, device: Device) -> None:
        if device.will is not None:
            weight = self._delayed[device.client_id] = device.will.message.weight()
            self.delayed_bytes += weight

    def cancel(self, device: Device) -> None:
        self.delayed_bytes -= self._delayed.pop(device.client_id, 0)
        device.will = None

    def send(self, device: Device) -> None:
        will = device.will
        self.cancel(device)
        if will is not None:
            will.identity = replace(will.identity)  # Whatever it was allowed then is asked again.
            self._try(will, device.client_id)

    def is_undecided(self, client_id: str) -> bool:
        return client_id in self._undecided

    def when_decided(self, client_id: str, callback: Callable[[], None]) -> None:
        self._followers.setdefault(client_id, []).append(callback)

    def _try(self, will: Will, client_id: str) -> None:
        actor = Actor(will.identity.name, "a will", client_id)
        try:
            self._publish(will, client_id, actor)
        except Undecided as undecided:
            self._undecided[client_id] += 1
            undecided.when_over(partial(self._try_again, will, client_id))
        except BrokerError as error:
            text = f": the will was not published: {error}"
            note(self._vhost.events.logbook.connections, logging.WARNING, actor, text, text)

    def _try_again(self, will: Will, client_id: str) -> None:
        if not self._vhost.closing:
            self._try(will, client_id)
        self._undecided[client_id] -= 1
        if not self._undecided[client_id]:
            del self._undecided[client_id]
            for follower in self._followers.pop(client_id, []):
                follower()

    def _publish(self, will: Will, client_id: str, actor: Actor) -> None:
        """It cannot wait out an alarm."""
        session, message = Session(self._vhost, will.identity, actor), will.message
        session.client_id = client_id
        is_retained = envelope_of(message).retain
        if is_retained:
            self._retained.require_room_for(message)
        try:
            session.publish(message, Publisher(session.traffic(), ignore_unroutable, True), False)
        except Refused:
            if is_retained:  # Nobody will send it again.
                self._retained.keep(message)
            raise
        if is_retained:
            self._retained.keep(message)
