"""The front ends. Each is a codec and a translation, and none imports another."""
