"""The worker is a chat room in a process of its own, run by Channels' `runworker`."""

import asyncio

import django
from channels.consumer import AsyncConsumer
from channels.exceptions import ChannelFull
from channels.layers import get_channel_layer
from channels.routing import ChannelNameRouter
from common import REDIS_URL
from django.conf import settings
from django.core.management import call_command

LAYER = {
    "BACKEND": "channels_redis.core.RedisChannelLayer",
    # The layer blocks for five seconds, which is just when redis-py gives up.
    "CONFIG": {"hosts": [{"address": REDIS_URL, "socket_timeout": None}], "capacity": 20},
}
settings.configure(
    INSTALLED_APPS=["channels"],
    CHANNEL_LAYERS={"default": LAYER},
    ASGI_APPLICATION=f"{__name__}.application",
)
django.setup()
layer = get_channel_layer()


class Room(AsyncConsumer):
    async def whisper(self, message):
        await layer.send(message["to"], {"type": "heard", "text": message["text"]})

    async def say(self, message):
        await layer.group_send("guests", {"type": "heard", "text": message["text"]})


application = ChannelNameRouter({"room": Room.as_asgi()})


async def hear(channel):
    return (await layer.receive(channel))["text"]


async def check_sends_in_order():
    guest = await layer.new_channel()
    for number in range(10):
        await layer.send("room", {"type": "whisper", "to": guest, "text": number})
    assert [await hear(guest) for _ in range(10)] == list(range(10))


async def check_groups():
    staying, leaving = await layer.new_channel(), await layer.new_channel()
    for guest in staying, leaving:
        await layer.group_add("guests", guest)
    await layer.send("room", {"type": "say", "text": "hello"})
    assert await asyncio.gather(hear(staying), hear(leaving)) == ["hello", "hello"]
    await layer.group_discard("guests", leaving)
    await layer.send("room", {"type": "say", "text": "who is left?"})
    await layer.send("room", {"type": "whisper", "to": leaving, "text": "goodbye"})
    assert [await hear(staying), await hear(leaving)] == ["who is left?", "goodbye"]


async def check_capacity_and_flush():
    assert await fill("unread") == 20
    await layer.flush()
    assert await fill("unread") == 20


async def fill(channel):
    for sent in range(100):
        try:
            await layer.send(channel, {"type": "filler"})
        except ChannelFull:
            return sent
    return None


if __name__ == "__main__":
    call_command("runworker", "room")
