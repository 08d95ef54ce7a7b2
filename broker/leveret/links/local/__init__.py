"""The end of a link that is in this broker: a client like any other, but without a socket."""
