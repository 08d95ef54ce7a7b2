# Three nodes on one database, behind a load balancer.
# docker compose up, then open http://localhost:15672 as shop, with the password shop-pass.
x-node: &node
  build: ../..
  environment:
    LEVERET_STORE: postgresql://leveret:database-pass@database/leveret
    RABBITMQ_DEFAULT_USER: shop
    RABBITMQ_DEFAULT_PASS: shop-pass
  depends_on:
    database:
      condition: service_healthy
  restart: unless-stopped

services:
  one: *node
  two: *node
  three: *node

  # To survive the loss of this one, give it a synchronous standby.
  database:
    image: postgres:17
    environment:
      POSTGRES_USER: leveret
      POSTGRES_PASSWORD: database-pass
    volumes:
      - data:/var/lib/postgresql/data
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username leveret
      interval: 2s

  balancer:
    image: haproxy:3.2
    ports:
      - 127.0.0.1:5672:5672
      - 127.0.0.1:15672:15672
    volumes:
      - ./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro
    depends_on: [one, two, three]

volumes:
  data:
