"""The Redis client's work on a string, a hash, a set and a sorted set, and its script."""

EMPTY = {"text": b"", "claims": b"0", "active": {}, "seen": set(), "due": {}}
# It writes before it may meet a cold page, under a key that it has not declared.
CLAIM = """
redis.call('INCR', 'claims')
local job = redis.pcall('LPOP', ARGV[1])
if type(job) == 'table' then
  redis.call('DECR', 'claims')
elseif job then
  redis.call('HSET', 'active', ARGV[2], job)
  redis.call('ZADD', 'due', #job, ARGV[2])
end
return job
"""


def contents(key):
    if key.kind == "string":
        return key.value()
    return set(key.members) if key.kind == "set" else dict(key.members)


class Values:
    def __init__(self, client):
        self.client, self.luck = client, client.luck

    def actions(self):
        return [self.write, self.overwrite, self.put, self.remove, self.see, self.pop, self.drop]

    def write(self):
        def effect(model, _):
            model["text"] = value
            return b"OK"

        value = self._value()
        self.client.ask(["SET", "text", value], effect)

    def overwrite(self):
        def effect(model, _):
            text = model["text"].ljust(offset, b"\0")
            model["text"] = text[:offset] + value + text[offset + len(value) :]
            return len(model["text"])

        offset, value = self.luck.choice([0, 3, 16_380, 40_000]), self._value()
        self.client.ask(["SETRANGE", "text", offset, value], effect)

    def put(self):
        def effect(model, _):
            is_new, model["active"][field] = field not in model["active"], value
            return int(is_new)

        field, value = self._member(), self._value()
        self.client.ask(["HSET", "active", field, value], effect)

    def remove(self):
        field = self._member()
        self.client.ask(
            ["HDEL", "active", field], lambda model, _: int(bool(model["active"].pop(field, None)))
        )

    def see(self):
        def effect(model, _):
            before = len(model["seen"])
            model["seen"].update(members)
            return len(model["seen"]) - before

        first = self.luck.randrange(2000)
        members = [b"%d" % each for each in range(first, first + self.luck.choice([1, 300, 1100]))]
        self.client.ask(["SADD", "seen", *members], effect)

    def pop(self):
        def effect(model, _):
            first = min(model["due"], key=lambda each: (model["due"][each], each), default=None)
            return [] if first is None else [first, b"%d" % model["due"].pop(first)]

        self.client.ask(["ZPOPMIN", "due"], effect)

    def drop(self):
        def effect(model, _):
            existed, model[name] = bool(model[name]), type(model[name])()
            return int(existed)

        name = self.luck.choice(["text", "active", "seen"])
        self.client.ask(["DEL", name], effect)

    def claim(self):
        def effect(model, _):
            model["claims"] = b"%d" % (int(model["claims"]) + 1)
            if not model[source]:
                return None
            job = model["active"][field] = model[source].pop(0)
            model["due"][field] = len(job)
            return job

        source, field = self.luck.choice(["left", "right"]), self._member()
        self.client.ask(["EVAL", CLAIM, 0, source, field], effect)

    def _member(self):
        return b"job %d" % self.luck.randrange(12)

    def _value(self):
        return self.luck.randbytes(self.luck.choice([1, 9, 3000, 20_000]))
