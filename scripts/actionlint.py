"""Check the GitHub workflows, and the examples in docs/ci.md, with actionlint."""

from __future__ import annotations

import re
import subprocess
import sys
from pathlib import Path

from gpulab.artifacts import conda
from gpulab.support.errors import LabError

VERSION = "1.7.12"
ROOT = Path(__file__).resolve().parents[1]
PAGE = "docs/ci.md"


def examples(page: str) -> list[str]:
    """Each YAML block, moved down so that its lines are numbered as on the page."""
    blocks = re.finditer(r"^```yaml\n(.*?)^```$", page, re.DOTALL | re.MULTILINE)
    return ["\n" * page.count("\n", 0, block.start(1)) + block[1] for block in blocks]


def main() -> int:
    files = sorted((ROOT / ".github" / "workflows").glob("*.y*ml"))
    workflows = [(str(file.relative_to(ROOT)), file.read_text("utf-8")) for file in files]
    shown = [(PAGE, text) for text in examples((ROOT / PAGE).read_text("utf-8"))]
    if not (workflows and shown):
        sys.exit(f"expected workflows in .github/workflows and a YAML example in {PAGE}")
    try:
        folder = conda.Package("actionlint", "actionlint").at(VERSION).ensure()
    except LabError as error:
        sys.exit(str(error))
    # actionlint uses these two if they happen to be installed; a verdict must not depend on that.
    command = [str(folder / "bin" / "actionlint"), "-shellcheck=", "-pyflakes="]
    results = [
        subprocess.run([*command, "-stdin-filename", name, "-"], input=text.encode(), cwd=ROOT)
        for name, text in workflows + shown
    ]
    return int(any(result.returncode for result in results))


if __name__ == "__main__":
    sys.exit(main())
