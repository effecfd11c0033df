"""Running the gpulab command that the inputs ask for, and handing on what it found."""

import json
import os
import shlex
import signal
import subprocess
import sys
from collections import deque
from pathlib import Path

import summaries
from github import annotate, append, assign
from installing import GPULAB, tools, tools_key

_BAD_INPUT, _BROKEN = 2, 3
#: For each command, the flag and the suffix of each report that gpulab writes.
_REPORTS = {
    "run": {"--json": "json", "--junit": "xml", "--html": "html"},
    "check": {"--json": "json", "--markdown": "md"},
    "plan": {"--json": "json", "--markdown": "md"},
}
_ERROR_LINES = 30


def execute() -> int:
    inputs = {name: os.environ.get(f"INPUT_{name.upper()}", "").strip() for name in _REPORTS}
    asked = [name for name, arguments in inputs.items() if arguments]
    if not asked:
        return 0
    command, before = asked[0], tools()
    folder = Path(os.environ.get("INPUT_REPORTS") or ".").absolute()
    files = {suffix: folder / f"{command}.{suffix}" for suffix in ("json", "xml", "html", "md")}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for suffix in {"xml", *_REPORTS[command].values()}:
            files[suffix].unlink(missing_ok=True)  # or an earlier use's would pass for this one's
    except OSError as error:
        print(f"error: `reports` must name a folder to write in: {error}", file=sys.stderr)
        assign("GITHUB_OUTPUT", {"exit-code": _BAD_INPUT})
        return _BAD_INPUT
    try:
        if len(asked) > 1:
            raise ValueError(f"give `{asked[0]}` or `{asked[1]}`, not both; use the action twice")
        arguments = _arguments(command, inputs[command], files)
    except ValueError as error:
        code, errors = _BAD_INPUT, f"error: {error}"
        print(errors, file=sys.stderr)
    else:
        code, errors = _gpulab(command, *arguments)

    outputs: dict[str, object] = {"exit-code": code, "junit": files["xml"]}
    body, details = summaries.code_block(errors), errors
    if files["json"].exists():
        outputs["json"] = files["json"]
        report = json.loads(files["json"].read_text("utf-8"))
        if command == "run":
            body = summaries.results(report)
        else:
            for found in report["findings" if command == "check" else "errors"]:
                text = f"{found['object']}: {found['message']}\nFix: {found['fix']}"
                place = {key: found[key] for key in ("file", "line") if found[key]}
                annotate(found["severity"], text, **place, title=found["rule"])
            body = details = files["md"].read_text("utf-8")
    if not files["xml"].exists():
        files["xml"].write_text(summaries.junit(command, code, details), "utf-8")
    append("GITHUB_STEP_SUMMARY", summaries.page(command, code, body))
    if (entries := tools()) != before:
        outputs["tools-key"] = tools_key(entries)
    assign("GITHUB_OUTPUT", outputs)
    return code


def _arguments(command: str, given: str, files: dict[str, Path]) -> list[str]:
    """Split as a shell would. No shell sees them, so nothing is expanded or run."""
    try:
        arguments = shlex.split(given.replace("\\\n", " "))
    except ValueError as error:
        raise ValueError(f"`{command}` cannot be split into arguments: {error}") from None
    flags = _REPORTS[command]
    if own := flags.keys() & {argument.partition("=")[0] for argument in arguments}:
        raise ValueError(f"leave out {min(own)}: the action writes that report, into `reports`")
    return [*(f"{flag}={files[suffix]}" for flag, suffix in flags.items()), *arguments]


def _gpulab(*arguments: str) -> tuple[int, str]:
    """Return its exit code, and the end of what it wrote to stderr."""
    last: deque[str] = deque(maxlen=_ERROR_LINES)
    options = {"encoding": "utf-8", "errors": "replace"}
    with subprocess.Popen(
        [GPULAB, *arguments], stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, **options
    ) as process:
        for number in (signal.SIGINT, signal.SIGTERM):  # a cancelled run cleans up
            signal.signal(number, lambda number, _frame: process.send_signal(number))
        for line in process.stderr:
            print(line, end="", file=sys.stderr, flush=True)
            last.append(line)
    # A signal gives a negative code, which as an exit status could read as any other.
    return _BROKEN if process.returncode < 0 else process.returncode, "".join(last)
