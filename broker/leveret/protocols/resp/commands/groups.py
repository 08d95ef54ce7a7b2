"""Making consumer groups, and settling or claiming their pending entries."""

from itertools import islice

from leveret.core.keys.groups import MOST_DELIVERIES, Group, Member, Pending
from leveret.core.keys.notifications import MISSED
from leveret.core.keys.streams import MAX_ID, Stream
from leveret.protocols.resp.arguments import (
    LARGEST,
    Options,
    end_id,
    entry_id,
    integer,
    maybe_id,
    show_id,
    start_id,
)
from leveret.protocols.resp.client import RespClient, check_name
from leveret.protocols.resp.commands.streams import create, show_entry
from leveret.protocols.resp.replies import (
    NULL_ARRAY,
    OK,
    ReplyError,
    error,
    misused_subcommand,
    shown,
    syntax_error,
)
from leveret.protocols.resp.table import (
    AFTER_SUBCOMMAND,
    ALSO_READS,
    GROWS,
    READ_ONLY,
    WRITES,
    Command,
)

# XAUTOCLAIM looks at this many pending entries for each that it is asked for.
ATTEMPTS_PER_CLAIM = 10
# What each adds to the count of an entry's deliveries.
NACK_MODES = {b"silent": -1, b"fail": 0, b"fatal": MOST_DELIVERIES}


def group_at(
    client: RespClient, name: bytes, group_name: bytes, context: str = ""
) -> tuple[Stream, Group]:
    stream = client.typed(Stream, name, "read")
    if stream is None or group_name not in stream.groups:
        raise ReplyError(
            f"NOGROUP No such key '{shown(name)}' or consumer group '{shown(group_name)}'{context}"
        )
    return stream, stream.groups[group_name]


def group_in(stream: Stream, name: bytes) -> Group:
    if name not in stream.groups:
        raise ReplyError(
            f"NOGROUP No such consumer group '{shown(name)}' for key name '{shown(stream.name)}'"
        )
    return stream.groups[name]


def _existing(client: RespClient, name: bytes) -> Stream:
    stream = client.typed(Stream, name, "configure")
    if stream is None:
        raise error(
            "The XGROUP subcommand requires the key to exist. Note that for CREATE you may want "
            "to use the MKSTREAM option to create an empty stream automatically."
        )
    return stream


def _start_options(words: list[bytes], switches: tuple[bytes, ...] = ()) -> tuple[bool, int]:
    """Whether a switch is there, and the count of ENTRIESREAD."""
    options, is_switched, entries_read = Options(words, 5), False, -1
    while options.left():
        if any(options.take(each) for each in switches):
            is_switched = True
        elif not options.take(b"entriesread", 1):
            raise misused_subcommand(words)
        elif (entries_read := integer(options.value())) < -1:
            raise error("value for ENTRIESREAD must be positive or -1")
    return is_switched, entries_read


def _place(stream: Stream, group: Group, last_id: int | None, entries_read: int) -> None:
    group.last_id = stream.last_id if last_id is None else last_id
    group.entries_read = None if entries_read < 0 else min(entries_read, stream.added)
    group.save()


def create_group(client: RespClient, words: list[bytes]) -> object:
    """XGROUP CREATE key group id|$ [MKSTREAM] [ENTRIESREAD count]"""
    may_create, entries_read = _start_options(words, (b"mkstream",))
    stream = (
        client.typed(Stream, words[2], "configure") if may_create else _existing(client, words[2])
    )
    name, last_id = check_name(words[3]), None if words[4] == b"$" else entry_id(words[4])
    stream = stream or create(client, words[2])
    if name in stream.groups:
        raise ReplyError("BUSYGROUP Consumer Group name already exists")
    _place(stream, stream.add_group(name), last_id, entries_read)
    stream.announce("xgroup-create")
    return OK


def set_id(client: RespClient, words: list[bytes]) -> object:
    """XGROUP SETID key group id|$ [ENTRIESREAD count]"""
    _, entries_read = _start_options(words)
    stream = _existing(client, words[2])
    group, named = group_in(stream, words[3]), {b"$": None, b"-": 0, b"+": MAX_ID}
    last_id = named[words[4]] if words[4] in named else entry_id(words[4])
    _place(stream, group, last_id, entries_read)
    stream.announce("xgroup-setid")
    return OK


def destroy(client: RespClient, words: list[bytes]) -> object:
    stream = _existing(client, words[2])
    group = stream.groups.pop(words[3], None)
    if group:
        group.destroy()
        stream.announce("xgroup-destroy")
        stream.database.stir(stream.name)
    return int(group is not None)


def create_member(client: RespClient, words: list[bytes]) -> object:
    group = group_in(_existing(client, words[2]), words[3])
    is_new = check_name(words[4]) not in group.members
    if is_new:
        group.member(words[4], client.now())
    return int(is_new)


def delete_member(client: RespClient, words: list[bytes]) -> object:
    stream = _existing(client, words[2])
    group = group_in(stream, words[3])
    member = group.members.get(words[4])
    held = len(member.pending) if member else 0
    if member:
        group.remove_member(member)
        stream.announce("xgroup-delconsumer")
    return held


def xack(client: RespClient, words: list[bytes]) -> object:
    stream = client.typed(Stream, words[1], "read")
    group = stream.groups.get(words[2]) if stream else None
    return sum(map(group.acknowledge, [entry_id(word) for word in words[3:]])) if group else 0


def xnack(client: RespClient, words: list[bytes]) -> object:
    """XNACK key group SILENT|FAIL|FATAL IDS count id ... [RETRYCOUNT deliveries] [FORCE]"""
    stream, group = group_at(client, words[1], words[2])
    change = NACK_MODES.get(words[3].lower())
    if change is None:
        raise error("mode must be SILENT, FAIL, or FATAL")
    ids, given, force = _nack_options(Options(words, 4))
    unread = [each for each in ids if each not in group.pending] if force else []
    forced = {each for each, fields in stream.look_up(unread) if fields is not None}
    released = [each for each in ids if each in group.pending or each in forced]
    for each in released:
        deliveries = group.pending[each].deliveries if each in group.pending else 0
        group.release(each, max(0, deliveries + change) if given is None else given)
    return len(released)


def _nack_options(options: Options) -> tuple[list[int], int | None, bool]:
    named: list[bytes] = []
    deliveries, force = None, False
    while options.left():
        if options.take(b"ids", 1):
            count = integer(options.value(), "numids must be a positive integer", 1)
            if count > options.left():
                raise error("number of IDs doesn't match numids")
            named = [options.value() for _ in range(count)]
        elif options.take(b"force"):
            force = True
        elif not options.take(b"retrycount", 1):
            raise error(f"Unrecognized XNACK option '{shown(options.value())}'")
        elif (deliveries := integer(options.value())) < 0:
            raise error("Invalid RETRYCOUNT value, must be >= 0")
    if not named:
        raise error("syntax error, expected IDS keyword")
    return [entry_id(word) for word in named], deliveries, force


def xpending(client: RespClient, words: list[bytes]) -> object:
    """XPENDING key group [[IDLE milliseconds] start end count [member]]"""
    if len(words) == 3:
        return _summary(group_at(client, words[1], words[2])[1])
    options = Options(words, 3)
    if not 6 <= len(words) <= 9:
        raise syntax_error()
    min_idle = integer(options.value()) if options.take(b"idle", 1) else 0
    if options.left() < 3:
        raise syntax_error()
    start, end, count = options.value(), options.value(), max(0, integer(options.value()))
    low, high, now = start_id(start), end_id(end), client.now()
    _, group = group_at(client, words[1], words[2])
    holder = group.members.get(options.value()) if options.left() else group
    if holder is None:
        return []
    rows = ((each, group.pending[each]) for each in holder.pending.irange(low, high))
    idle = ((each, pending) for each, pending in rows if now - pending.time >= min_idle)
    return [
        [show_id(each), pending.member.name, _idle(pending, now), pending.deliveries]
        for each, pending in islice(idle, count)
    ]


def _idle(pending: Pending, now: int) -> int:
    return -1 if pending.is_released() else max(0, now - pending.time)


def _summary(group: Group) -> object:
    if not group.pending:
        return [0, None, None, NULL_ARRAY]
    held = [
        [name, str(len(member.pending))]
        for name, member in sorted(group.members.items())
        if member.pending
    ]
    return [
        len(group.pending),
        show_id(group.pending.keys()[0]),
        show_id(group.pending.keys()[-1]),
        held,
    ]


class Claim:
    """Moves pending entries to one member, and gathers the reply."""

    def __init__(self, client: RespClient, min_idle: int) -> None:
        self.client = client
        self.now = self.time = client.now()
        self.min_idle = min_idle
        self.deliveries = -1
        self.force = self.just_id = False
        self.claimed: list[object] = []
        self.gone: list[bytes] = []
        self._fields: dict[int, bytes | None] = {}

    def _is_due(self, pending: Pending | None) -> bool:
        return self.now - pending.time >= self.min_idle if pending else self.force

    def note(self, group: Group, wanted: int, fields: bytes | None) -> bool:
        """All are read before any is taken, since that can raise. Returns whether it counts."""
        if fields is None or not self._is_due(group.pending.get(wanted)):
            self._fields[wanted] = fields and b""
            return fields is None
        fields = self._fields[wanted] = b"" if self.just_id else fields
        self.client.add_to_reply(len(fields))
        return True

    def take(self, group: Group, member: Member, wanted: int) -> None:
        pending, fields = group.pending.get(wanted), self._fields[wanted]
        if fields is None:
            if group.acknowledge(wanted):
                self.gone.append(show_id(wanted))
        elif self._is_due(pending):
            counted = (pending.deliveries if pending else 1) + (not self.just_id)
            group.assign(
                wanted, member, self.time, self.deliveries if self.deliveries >= 0 else counted
            )
            member.active = self.now
            group.save_member(member)
            self.claimed.append(show_id(wanted) if self.just_id else show_entry(wanted, fields))


def xclaim(client: RespClient, words: list[bytes]) -> object:
    """XCLAIM key group member min-idle id ... [IDLE|TIME|RETRYCOUNT|LASTID n] [FORCE|JUSTID]"""
    stream, group = group_at(client, words[1], words[2])
    claim = Claim(client, integer(words[4], "Invalid min-idle-time argument for XCLAIM"))
    options, wanted, last_id = Options(words, 5), [], 0
    while options.left() and maybe_id(words[options.at]) is not None:
        wanted.append(entry_id(options.value()))

    def number(option: str) -> int:
        return integer(options.value(), f"Invalid {option} option argument for XCLAIM")

    while options.left():
        if options.take(b"force"):
            claim.force = True
        elif options.take(b"justid"):
            claim.just_id = True
        elif options.take(b"idle", 1):
            claim.time = claim.now - number("IDLE")
        elif options.take(b"time", 1):
            claim.time = number("TIME")
        elif options.take(b"retrycount", 1):
            claim.deliveries = number("RETRYCOUNT")
        elif options.take(b"lastid", 1):
            last_id = entry_id(options.value())
        else:
            raise error(f"Unrecognized XCLAIM option '{shown(options.value())}'")
    if not 0 <= claim.time <= claim.now:
        claim.time = claim.now
    for each, fields in stream.look_up(wanted):
        claim.note(group, each, fields)
    member = group.member(check_name(words[3]), claim.now)
    if last_id > group.last_id:
        group.last_id = last_id
        group.save()
    for each in wanted:
        claim.take(group, member, each)
    return claim.claimed


def xautoclaim(client: RespClient, words: list[bytes]) -> object:
    """XAUTOCLAIM key group member min-idle start [COUNT count] [JUSTID]"""
    if client.key(words[1], "read") is None:
        client.database().announce(MISSED, "keymiss", words[1])
    claim = Claim(client, integer(words[4], "Invalid min-idle-time argument for XAUTOCLAIM"))
    start, options, count = start_id(words[5]), Options(words, 6), 100
    while options.left():
        if options.take(b"justid"):
            claim.just_id = True
        elif not options.take(b"count", 1):
            raise syntax_error()
        elif (count := integer(options.value(), "COUNT must be > 0", 1)) > LARGEST // 16:
            raise error("COUNT must be > 0")
    stream, group = group_at(client, words[1], words[2])
    attempts, candidates = count * ATTEMPTS_PER_CLAIM, group.pending.irange(start)
    wanted: list[int] = []
    while count and (some := list(islice(candidates, min(count, attempts - len(wanted))))):
        wanted += some
        count -= sum(claim.note(group, each, fields) for each, fields in stream.look_up(some))
    following = next(candidates, 0)
    member = group.member(check_name(words[3]), claim.now)
    for each in wanted:
        claim.take(group, member, each)
    return [show_id(following), claim.claimed, claim.gone]


COMMANDS = [
    Command("xack", xack, -4, WRITES | ALSO_READS),
    Command("xautoclaim", xautoclaim, -6, WRITES),
    Command("xclaim", xclaim, -6, WRITES | ALSO_READS),
    Command("xgroup|create", create_group, -5, GROWS, AFTER_SUBCOMMAND),
    Command("xgroup|createconsumer", create_member, 5, GROWS, AFTER_SUBCOMMAND),
    Command("xgroup|delconsumer", delete_member, 5, WRITES, AFTER_SUBCOMMAND),
    Command("xgroup|destroy", destroy, 4, WRITES, AFTER_SUBCOMMAND),
    Command("xgroup|setid", set_id, -5, WRITES, AFTER_SUBCOMMAND),
    Command("xnack", xnack, -7, WRITES),
    Command("xpending", xpending, -3, READ_ONLY),
]
