"""Gives the worker a task, one that retries, one that waits and a chord, and then inspects it."""

from celery import chord
from tasks import add, app, flaky, total

print(add.delay(2, 3).get(timeout=30))
print(flaky.delay().get(timeout=30))
print(add.apply_async((4, 5), countdown=2).get(timeout=30))
print(chord(add.s(number, number) for number in range(5))(total.s()).get(timeout=30))
print(*app.control.inspect(limit=1, timeout=10).registered().values())
