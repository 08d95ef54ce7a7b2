ARG BASE=python:3.13-slim

FROM $BASE AS build
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev
WORKDIR /source
COPY pyproject.toml setup.py README.md ./
COPY broker broker
RUN python3 -m venv /opt/leveret \
    && /opt/leveret/bin/pip wheel --no-deps --wheel-dir /wheels . \
    && /opt/leveret/bin/pip install "$(echo /wheels/*.whl)[ldap,oauth2,postgres]" \
    && /opt/leveret/bin/python -c 'import leveret.protocols.amqp.channel as m; assert m.__file__.endswith(".so")'

FROM $BASE
COPY --from=build /opt/leveret /opt/leveret
COPY docker/docker-entrypoint.sh /usr/local/bin/
COPY docker/rabbitmq-tool /opt/rabbitmq/sbin/
COPY docker/10-defaults.conf /etc/rabbitmq/conf.d/
RUN groupadd --non-unique --gid 999 rabbitmq \
    && useradd --non-unique --uid 999 --gid 999 --home-dir /var/lib/rabbitmq rabbitmq \
    && install -d -o rabbitmq -g rabbitmq -m 1777 \
        /var/lib/rabbitmq /var/lib/rabbitmq/mnesia /var/log/rabbitmq /run/leveret \
    && for name in rabbitmq-server rabbitmqctl rabbitmq-diagnostics rabbitmq-plugins \
        rabbitmq-queues rabbitmq-streams rabbitmq-upgrade; do \
        ln -s rabbitmq-tool /opt/rabbitmq/sbin/$name; done
ENV PATH=/opt/rabbitmq/sbin:/opt/leveret/bin:$PATH LEVERET_IMAGE=1 HOME=/var/lib/rabbitmq
VOLUME /var/lib/rabbitmq
EXPOSE 1883 5551 5552 5671 5672 8883 15671 15672 15673 15674 15675 15676 15691 15692 61613 61614
HEALTHCHECK --interval=10s --timeout=5s CMD ["rabbitmq-diagnostics", "-q", "ping"]
# As in the official image, it starts as root only to take over the data folder.
ENTRYPOINT ["docker-entrypoint.sh"]
CMD ["rabbitmq-server"]
