"""Feature flags and deprecated features."""

from typing import Annotated

from leveret.cli.rabbitmq.tool import USAGE, Commands, Failure, Tool, choose_columns

_DETAILS = "provided_by desc doc_url"

commands = Commands()


@commands.add()
def list_feature_flags(tool: Tool, *columns: str) -> None:
    rows = tool.api.get("feature-flags")
    chosen = choose_columns(columns, rows, "name state", f"stability {_DETAILS}")
    tool.announce("Listing feature flags ...")
    tool.table(rows, chosen)


@commands.add()
def enable_feature_flag(
    tool: Tool, name: str, *, opt_in: Annotated[bool, "-o", "--experimental", "-e"] = False
) -> None:
    which = "all feature flags" if name == "all" else f'feature flag "{name}"'
    tool.announce(f"Enabling {which} ...")
    flags = [flag for flag in tool.api.get("feature-flags") if name in ("all", flag["name"])]
    if not flags and name != "all":
        raise Failure(f"This feature flag is not supported by node {tool.node}", USAGE)
    if opt_in and name == "all":
        raise Failure("--opt-in needs the name of one flag", USAGE)
    for flag in flags:
        if flag["state"] != "enabled":
            tool.api.send("PUT", "feature-flags", flag["name"], "enable")


@commands.add()
def list_deprecated_features(tool: Tool, *columns: str, used: bool = False) -> None:
    rows = tool.api.get("deprecated-features", *["used"] * used)
    chosen = choose_columns(columns, rows, "name deprecation_phase state", _DETAILS)
    tool.announce(f"Listing deprecated features {'in use ' * used}...")
    tool.table(rows, chosen)


@commands.add()
def check_if_any_deprecated_features_are_used(tool: Tool) -> None:
    tool.announce("Checking if any deprecated features are used ...")
    if names := [each["name"] for each in tool.api.get("deprecated-features", "used")]:
        raise Failure(f"These deprecated features are in use: {', '.join(names)}")
    tool.remark("Cluster reported no deprecated features in use")
