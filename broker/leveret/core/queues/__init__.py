"""The three types of queue, their consumers, and what becomes of their messages."""
