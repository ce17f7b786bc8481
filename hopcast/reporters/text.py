"""Results as plain lines of text."""

lazy from hopcast.manifest import Info
lazy from hopcast.replay.engines import Replay
lazy from hopcast.units import show


def describe_trace(info: Info) -> str:
    facts: dict[str, object] = {
        "ranks": f"{info.ranks:,}",
        "calls": f"{info.calls:,}",
        "messages": f"{info.messages:,}",
        "bytes": f"{info.bytes:,}",
        "collectives": f"{info.collectives:,} calls",
        "steps": f"{info.steps:,}" if info.steps else "no time-step loop found",
        "step ends at": [info.step_end] if info.step_end else [],
        "programs": f"{info.programs:,}",
        "complete": "no" if info.partial else "yes",
    }
    facts |= {"origin" if name == "kind" else name: value for name, value in info.origin.items()}
    facts.pop("check_errors", None)  # the check says the same in words
    lines = []
    for name, value in facts.items():
        for number, entry in enumerate(value if isinstance(value, list) else [value]):
            lines.append(f"{'' if number else name:<13}{entry}")
    return "\n".join(lines)


def describe_replay(result: Replay) -> str:
    return (
        f"{show(result.time_s, 's')} on the {result.engine} engine: {result.ranks:,} ranks, "
        f"{result.messages:,} point-to-point messages, {show(result.bytes, 'B')}."
    )
