"""The Redis front end: commands over RESP2 and RESP3."""
