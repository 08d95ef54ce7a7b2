"""The broker's model. It knows no socket, database or event loop."""
