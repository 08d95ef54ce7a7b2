"""The Redis front end: messaging commands over RESP2 and RESP3."""
