"""Runs Lua scripts. Nothing of it is imported until there is one."""
