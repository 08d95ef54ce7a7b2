"""A request names a queue for its reply, and the reply carries the request's id."""

import os

import pika

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost")

with pika.BlockingConnection(pika.URLParameters(URL)) as connection:

    def square(channel, delivery, request, body):
        reply = pika.BasicProperties(correlation_id=request.correlation_id)
        channel.basic_publish("", request.reply_to, str(int(body) ** 2), reply)
        channel.basic_ack(delivery.delivery_tag)

    server = connection.channel()
    server.queue_declare("square", exclusive=True)
    server.basic_consume("square", square)

    client = connection.channel()
    replies = client.queue_declare("", exclusive=True).method.queue
    client.basic_publish(
        "", "square", b"12", pika.BasicProperties(reply_to=replies, correlation_id="1")
    )
    for delivery, reply, body in client.consume(replies, auto_ack=True, inactivity_timeout=0.01):
        if delivery:
            print(f"request {reply.correlation_id}: {body.decode()}")
            break
        connection.process_data_events()  # The server shares this thread.
