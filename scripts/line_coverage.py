#!/usr/bin/env python3
"""Usage: line_coverage.py BUILD_FOLDER. Prints, by folder, the share of the lines of C that have run in that build."""
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    build = Path(sys.argv[1]).resolve()
    report = build / "coverage"
    report.mkdir(exist_ok=True)
    subprocess.run(["gcovr", "-j", "--filter", "(src|launcher|bindings|tools)/", "--json-summary",
                    report / "summary.json", "--html-details", report / "index.html", build], cwd=ROOT, check=True)
    lines: Counter[str] = Counter()
    covered: Counter[str] = Counter()
    for file in json.loads((report / "summary.json").read_text())["files"]:
        for folder in "/".join(Path(file["filename"]).parent.parts[:2]), "total":
            lines[folder] += file["line_total"]
            covered[folder] += file["line_covered"]
    print(f"{'Folder':20} {'Lines':>7} {'Run':>7} {'Share':>7}")
    for folder in sorted(+lines, key=lambda name: (name == "total", name)):
        print(f"{folder:20} {lines[folder]:7} {covered[folder]:7} {covered[folder] / lines[folder]:7.1%}")
    print(f"Each line is shown in {report / 'index.html'}")


if __name__ == "__main__":
    main()
