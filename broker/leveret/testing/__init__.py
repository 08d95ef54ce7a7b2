"""The embedded broker and the test kit."""
