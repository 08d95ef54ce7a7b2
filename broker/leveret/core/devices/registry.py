"""A vhost's MQTT sessions, from the first connection until they expire."""

from functools import partial

from leveret.core.annex import Annex
from leveret.core.base.message import NEVER
from leveret.core.base.scheduler import Task
from leveret.core.devices.device import Device, Occupant, queue_name
from leveret.core.devices.records import RECEIVED, SENDING, SESSION, SHARE
from leveret.core.devices.retained import Retained
from leveret.core.devices.wills import Wills
from leveret.core.log.batch import Record, definition_key
from leveret.core.log.records import Records
from leveret.core.log.ticket import Ticket
from leveret.core.queues.queue import Queue
from leveret.core.vhost import Vhost


class Devices(Annex):
    def __init__(self, vhost: Vhost) -> None:
        self.by_id: dict[str, Device] = {}
        self.retained = Retained(vhost.journal, vhost.commons)
        self.wills = Wills(vhost, self.retained)
        self._vhost = vhost
        self._clock = vhost.commons.clock
        self._members: dict[str, int] = {}  # By queue, how many sessions share it.

    def recover(self, records: Records) -> None:
        self.retained.recover(records)
        self._members = {name: 0 for (name,), _ in records.of(SHARE)}
        for (client_id,), record in records.of(SESSION):
            device = self.by_id[client_id] = Device(self._vhost, client_id)
            device.recover(record)
            self.wills.delay(device)
            for name in device.shares:
                self._members[name] += 1
            if device.left_at == NEVER:  # It was connected when the broker died.
                device.left_at = self._clock.now()
                device.save()
            self._watch(device)
        for name in [name for name, count in self._members.items() if count == 0]:
            self._drop_share(name)
        for device, packet_id, _ in self._owned(RECEIVED, records):
            device.recover_received(packet_id)
        steps = sorted(self._owned(SENDING, records), key=lambda each: each[2]["serial"])
        for device, packet_id, step in steps:
            device.recover_sending(packet_id, step)

    def _owned(self, kind: str, records: Records) -> list[tuple[Device, int, Record]]:
        """On a full disk, the end of a session can be stored before that of its records."""
        found: list[tuple[Device, int, Record]] = []
        for (client_id, packet_id), record in records.of(kind):
            device = self.by_id.get(client_id)
            if device is not None and device.generation == record["generation"]:
                found.append((device, int(packet_id), record))
            else:
                self._vhost.journal.messages.define(
                    definition_key(kind, client_id, packet_id), None
                )
        return found

    # Coming and going.

    def queues_of(self, client_id: str) -> list[Queue]:
        found = [self._vhost.queues.get(queue_name(client_id, qos)) for qos in (0, 1)]
        return [queue for queue in found if queue is not None]

    def shared_by(self, device: Device) -> list[Queue]:
        return [self._vhost.queues[name] for name in device.shares if name in self._vhost.queues]

    def admit(self, client_id: str, is_clean: bool, occupant: Occupant) -> tuple[Device, bool]:
        """Also returns whether its session was present. Queues alone count, as after an import."""
        device = self.by_id.get(client_id)
        if device is not None and device.occupant is not None:
            device.occupant.evict()
        if (device := self.by_id.get(client_id)) is not None:
            self._tend(device)
        if is_clean and client_id in self.by_id:
            self._end(self.by_id[client_id])
        elif is_clean:
            self._delete_queues(client_id)
        device = self.by_id.get(client_id)
        is_present = device is not None or len(self.queues_of(client_id)) > 0
        if device is None:
            device = self.by_id[client_id] = Device(self._vhost, client_id)
            device.is_stored = is_present
        elif self._forget_lost_queues(device):
            is_present = False
            device.release_all()
        _stop_watching(device)
        self.wills.cancel(device)
        device.occupant, device.left_at = occupant, NEVER
        return device, is_present

    def _forget_lost_queues(self, device: Device) -> bool:
        """Whether an operator or a policy has deleted any. Its client must then subscribe anew."""
        queues, made = self._vhost.queues, device.queues_made
        for qos in (0, 1):
            if queue_name(device.client_id, qos) not in queues:
                device.queues_made &= ~(1 << qos)
        lost = [name for name in device.shares if name not in queues]
        for name in lost:
            self.leave_share(device, name)
        return len(lost) > 0 or device.queues_made != made

    def dismiss(self, device: Device) -> None:
        """Its connection has ended, and has given back what it held."""
        device.occupant, device.left_at = None, self._clock.now()
        if self._vhost.is_deleted:
            return
        if device.expiry == 0:
            self._end(device)
        else:
            self.wills.delay_or_send(device)
            device.save()
            self._watch(device)

    def _watch(self, device: Device) -> None:
        due = device.ends_at()
        if device.will is not None:
            due = min(due, device.left_at + device.will.delay * 1000)
        if device.task is None:
            device.task = Task(self._vhost.commons.scheduler, partial(self._on_time, device))
        device.task.start_by(due)

    def _on_time(self, device: Device) -> None:
        if not self._vhost.closing:
            self._tend(device)

    def _tend(self, device: Device) -> None:
        now, will = self._clock.now(), device.will
        if device.ends_at() <= now:
            self._end(device)
            return
        if will is not None and device.left_at + will.delay * 1000 <= now:
            self.wills.send(device)
            device.save()
        self._watch(device)

    def _end(self, device: Device) -> None:
        self._forget(device)
        for name in list(device.shares):
            self.leave_share(device, name)
        self._delete_queues(device.client_id)
        self.wills.send(device)

    def _forget(self, device: Device) -> None:
        del self.by_id[device.client_id]
        _stop_watching(device)
        for key in list(device.replays):
            device.stop_replay(key)
        device.erase()

    def _delete_queues(self, client_id: str) -> None:
        for queue in self.queues_of(client_id):
            self._vhost.delete_queue(queue)

    # Shared subscriptions. Their queue lasts as long as any session has one.

    def join_share(self, device: Device, name: str, options: int) -> Ticket:
        self._members[name] = self._members.get(name, 0) + (name not in device.shares)
        device.shares = device.shares | {name: options}
        device.save()
        return self._vhost.journal.topology.define(definition_key(SHARE, name), {})

    def leave_share(self, device: Device, name: str) -> None:
        """The caller saves the session, or has erased it."""
        del device.shares[name]
        self._members[name] -= 1
        if self._members[name] == 0:
            self._drop_share(name)

    def _drop_share(self, name: str) -> None:
        del self._members[name]
        self._vhost.journal.topology.define(definition_key(SHARE, name), None)
        if name in self._vhost.queues:
            self._vhost.delete_queue(self._vhost.queues[name])

    # As an annex.

    def is_idle(self) -> bool:
        for device in self.by_id.values():
            is_replaying = any(not replay.is_done for replay in device.replays.values())
            if device.occupant is not None and (device.sending or is_replaying):
                return False
        return True

    def pinned_bytes(self) -> int:
        return self.retained.size + self.wills.delayed_bytes

    def clear(self) -> None:
        self.retained.clear()
        for device in self.by_id.values():
            if device.occupant is None:
                self.wills.cancel(device)
                device.save()
                for packet_id in list(device.sending):
                    device.let_go(packet_id)

    def destroy(self) -> None:
        self.retained.clear()
        for device in list(self.by_id.values()):
            self._forget(device)
        for name in list(self._members):
            self._drop_share(name)


def devices_of(vhost: Vhost) -> Devices:
    devices = vhost.annexes.get("mqtt")
    if not isinstance(devices, Devices):
        devices = vhost.annexes["mqtt"] = Devices(vhost)
    return devices


def _stop_watching(device: Device) -> None:
    if device.task is not None:
        device.task.close()
        device.task = None
