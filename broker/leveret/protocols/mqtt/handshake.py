"""From a CONNECT to a session: who the client is, its vhost, and the terms of its connection."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from leveret.core.auth.identity import Identity
from leveret.core.base.actor import Actor
from leveret.core.base.text import SHORT_STRING_MAX, to_text, unique_name
from leveret.core.devices.claims import SessionClaim
from leveret.core.devices.device import FOREVER, Device, Will, queue_name
from leveret.core.devices.records import SESSION
from leveret.core.devices.registry import devices_of
from leveret.core.log.batch import definition_key
from leveret.core.mqtt import fields
from leveret.core.mqtt.fields import BYTES, MAX_VARINT, number_property
from leveret.core.session import Session
from leveret.login import sasl
from leveret.login.backend import Credentials
from leveret.protocols.admission import is_too_far, log_in
from leveret.protocols.mqtt import codes
from leveret.protocols.mqtt.codes import V5, V31, Violation
from leveret.protocols.mqtt.packets import ConnectPacket, packet, sized
from leveret.protocols.mqtt.publishing import RECEIVE_MAXIMUM, build_will
from leveret.protocols.mqtt.wire import MqttWire

MAX_CLIENT_ID = SHORT_STRING_MAX - len(queue_name("", 0))
MAX_ALIASES_OUT = 256
# For the verdicts that an earlier connection with the same client id is waiting for.
PATIENCE_SECONDS = 5


class MqttHandshake:
    """Nothing keeps it once the client is in."""

    def __init__(
        self,
        wire: MqttWire,
        connect: ConnectPacket,
        on_open: Callable[[Session, Device], None],
    ) -> None:
        self._wire = wire
        self._settings = wire.settings
        self._connect = connect
        self._patient_until: float | None = None
        self._on_open = on_open
        self.client_id = connect.client_id

    def begin(self) -> None:
        wire, listed = self._wire, self._connect.properties
        wire.window = min(wire.window, listed.numbers.get(fields.RECEIVE_MAXIMUM, wire.window))
        wire.max_packet = min(
            listed.numbers.get(fields.MAXIMUM_PACKET_SIZE, MAX_VARINT), MAX_VARINT
        )
        wire.max_aliases = min(listed.numbers.get(fields.TOPIC_ALIAS_MAXIMUM, 0), MAX_ALIASES_OUT)
        if fields.AUTHENTICATION_METHOD in listed.strings:
            raise Violation(codes.BAD_AUTHENTICATION_METHOD, "there is no extended authentication")
        self._settle_client_id()
        wire.stranger = Actor("", wire.name, self.client_id)
        name, password = self._credentials()
        vhost, name = self._place(name)
        if wire.vouched_for is not None:
            self._enter(vhost, wire.vouched_for)
            return
        credentials = Credentials(name, password, wire.is_local(), vhost, self.client_id)
        log_in(
            wire,
            credentials,
            partial(self._checked, vhost, name),
            counted_as="mqtt",
            protocol=wire.protocol_name(),
            mechanism="none",
            label=self.client_id,
        )

    def _settle_client_id(self) -> None:
        settings, wire, given = self._settings, self._wire, self.client_id
        if settings.client_id_from:
            tuning = replace(
                wire.node.tuning,
                certificate_login_from=settings.client_id_from,
                certificate_name_type=settings.certificate_name_type,
                certificate_name_index=settings.certificate_name_index,
            )
            certified = sasl.certified_name(tuning, wire.transport)
            if certified is not None and certified != given:
                raise Violation(codes.BAD_CLIENT_ID, "the client id is not that of its certificate")
        if not given and not self._connect.is_clean and wire.version != V5:
            raise Violation(codes.BAD_CLIENT_ID, "a session that is kept needs a client id")
        if len(given.encode()) > MAX_CLIENT_ID or "\n" in given or "\r" in given:
            text = f"a client id must be one line of at most {MAX_CLIENT_ID} bytes"
            raise Violation(codes.BAD_CLIENT_ID, text)
        self.client_id = given or unique_name("")

    def _credentials(self) -> tuple[str, str | None]:
        user, password = self._connect.user, self._connect.password
        tuning = self._wire.node.tuning
        if user is not None and password:
            return user, to_text(password)
        if user is not None or password is not None:
            raise Violation(codes.BAD_LOGIN, "a login needs both a user name and a password")
        certified = sasl.certified_name(tuning, self._wire.transport)
        if certified is not None and self._settings.certificate_login:
            return certified, None
        if tuning.anonymous_login is None or not self._settings.allow_anonymous:
            raise Violation(codes.BAD_LOGIN, "no credentials were given")
        return tuning.anonymous_login

    def _place(self, name: str) -> tuple[str, str]:
        """Its vhost, and its user's name without that. A certificate puts the mappings first."""
        wire = self._wire
        prefix, colon, user = name.rpartition(":")
        by_name = (prefix, user) if colon and not self._settings.ignore_colons else None
        mapped = self._mapped("mqtt_port_to_vhost_mapping", str(wire.local[1]))
        certified = sasl.certified_name(wire.node.tuning, wire.transport)
        if certified is not None:
            mapped = self._mapped("mqtt_default_vhosts", certified) or mapped
        elif by_name is not None:
            return by_name
        return (mapped, name) if mapped else by_name or (self._settings.vhost, name)

    def _mapped(self, parameter: str, key: str) -> str:
        mapping = self._wire.node.parameters.get(parameter)
        vhost = mapping.get(key) if isinstance(mapping, dict) else None
        return vhost if isinstance(vhost, str) else ""

    def _checked(self, vhost: str, name: str, identity: Identity | None) -> None:
        wire = self._wire
        if identity is None:
            reason = codes.NOT_AUTHORIZED if is_too_far(wire, name) else codes.BAD_LOGIN
            wire.disconnect(Violation(reason, "the login was refused"))
        else:
            self._enter(vhost, identity)

    def _enter(self, vhost: str, identity: Identity) -> None:
        self._wire.insist(partial(self._open, vhost, identity), self._wire.fail)

    def _open(self, vhost: str, identity: Identity) -> None:
        wire, connect, client_id = self._wire, self._connect, self.client_id
        if wire.leaves_for(vhost, identity):
            return
        if vhost not in wire.node.vhosts:
            raise Violation(codes.BAD_LOGIN, f"vhost {vhost!r} not found")
        will = build_will(wire.settings, connect, client_id, identity)
        if wire.session is None:
            wire.open_session(identity, vhost, client_id, client_id)
        session = wire.session
        assert session is not None
        wire.stranger = session.actor
        devices = devices_of(session.vhost)
        claim = SessionClaim(session, client_id, wire.settings.exchange)
        is_clean = connect.is_clean or not claim.is_resumable()
        if is_clean:
            claim.require_ending()
        else:
            claim.require_resuming()
        if claim.device is None:
            session.require_room(len(devices.by_id), "MQTT sessions in a vhost")
        earlier = claim.device and claim.device.occupant
        if earlier and earlier.is_catching_up() and self._patience() > 0:
            self._await(earlier.when_caught_up, partial(self._enter, vhost, identity))
            return
        device, is_present = devices.admit(client_id, is_clean, wire)
        self._accept(session, device, will, is_present)
        if devices.wills.is_undecided(client_id):  # Or its "offline" would follow our "online".
            self._await(partial(devices.wills.when_decided, client_id), lambda: None)

    def _patience(self) -> float:
        """The seconds that are left."""
        now = self._wire.loop.time()
        self._patient_until = self._patient_until or now + PATIENCE_SECONDS
        return self._patient_until - now

    def _await(self, job: Callable[[Callable[[], None]], None], then: Callable[[], None]) -> None:
        """Until the job calls back, or the patience is used up."""
        done = asyncio.Event()
        timer = self._wire.loop.call_later(self._patience(), done.set)
        job(done.set)
        waiting = asyncio.ensure_future(done.wait())
        waiting.add_done_callback(lambda _: timer.cancel())
        self._wire.after(waiting, lambda _: then())

    def _accept(self, session: Session, device: Device, will: Will | None, present: bool) -> None:
        wire, connect = self._wire, self._connect
        asked = 0 if connect.is_clean else FOREVER
        if wire.version == V5:
            asked = connect.properties.numbers.get(fields.SESSION_EXPIRY, 0)
        device.expiry, device.will = min(asked, self._settings.max_session_expiry), will
        device.user = session.user
        device.save()
        key = definition_key(SESSION, device.client_id)
        wire.outlet.wait_for(session.vhost.journal.topology.ticket_for(key))
        rest = BYTES[present and wire.version != V31] + BYTES[codes.SUCCESS]
        if wire.version == V5:
            rest += sized(self._terms(device, asked))
        wire.outlet.send(packet(codes.CONNACK, rest))
        wire.is_accepted = True
        self._on_open(session, device)

    def _terms(self, device: Device, asked_expiry: int) -> bytes:
        terms = number_property(fields.RECEIVE_MAXIMUM, RECEIVE_MAXIMUM)
        terms += number_property(fields.MAXIMUM_PACKET_SIZE, self._wire.largest_packet())
        terms += number_property(fields.TOPIC_ALIAS_MAXIMUM, self._settings.max_aliases)
        if device.expiry != asked_expiry:
            terms += number_property(fields.SESSION_EXPIRY, device.expiry)
        if not self._connect.client_id:
            terms += fields.string_property(fields.ASSIGNED_CLIENT_ID, device.client_id.encode())
        return terms
