"""Settings of the local node, which hold until its next start."""

from leveret.cli.rabbitmq.tool import Commands, Tool

commands = Commands()


@commands.add()
def set_vm_memory_high_watermark(tool: Tool, share_or_absolute: str, size: str = "") -> None:
    if share_or_absolute == "absolute":
        body, shown = {"memory_limit": size}, f"{size} bytes"
    else:
        body, shown = {"memory_limit_share": share_or_absolute}, share_or_absolute
    tool.announce(f"Setting memory threshold on {tool.node} to {shown} ...")
    tool.api.send("PUT", "local", "limits", body=body)


@commands.add()
def set_disk_free_limit(tool: Tool, size_or_mem_relative: str, share: str = "") -> None:
    if size_or_mem_relative == "mem_relative":
        body, shown = {"disk_limit_share": share}, f"{share} times the total RAM"
    else:
        body, shown = {"disk_limit": size_or_mem_relative}, f"{size_or_mem_relative} bytes"
    tool.announce(f"Setting disk free limit on {tool.node} to {shown} ...")
    tool.api.send("PUT", "local", "limits", body=body)


@commands.add()
def set_log_level(tool: Tool, level: str) -> None:
    tool.api.send("PUT", "local", "log-level", body={"level": level})
    tool.announce(f'Setting log level to "{level}" ...')


@commands.add()
def suspend_listeners(tool: Tool) -> None:
    tool.announce(
        f"Will suspend client connection listeners on node {tool.node}. "
        "The node will no longer accept client connections!"
    )
    tool.api.send("POST", "local", "suspend_listeners")


@commands.add()
def resume_listeners(tool: Tool) -> None:
    tool.announce(
        f"Will resume client connection listeners on node {tool.node}. "
        "The node will now accept client connections"
    )
    tool.api.send("POST", "local", "resume_listeners")
