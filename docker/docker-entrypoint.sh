#!/bin/sh
set -e
case "$1" in
    -*) set -- rabbitmq-server "$@" ;;
    serve) shift; set -- rabbitmq-server "$@" ;;
    leveret) if [ "$2" = serve ]; then shift 2; set -- rabbitmq-server "$@"; fi ;;
esac
exec "$@"
