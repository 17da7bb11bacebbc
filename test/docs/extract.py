"""Writes a program that runs every C++ example in the Markdown files. usage: extract.py OUTPUT FILE..."""

import re
import sys
from pathlib import Path

includes, examples = [], []
for page in map(Path, sys.argv[2:]):
    text = page.read_text()
    for block in re.finditer(r"^```cpp\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        includes += re.findall(r"^#include.*", block[1], re.MULTILINE)
        line = text.count("\n", 0, block.start(1)) + 1
        examples.append(f'#line {line} "{page.name}"\n' + re.sub(r"^#include.*", "", block[1], flags=re.MULTILINE))
assert examples, "no examples were found"

lines = ['#include "docs/context.h"', *includes]
lines += [f"struct Example{i} : DocsContext {{ void run() {{\n{body}}} }};" for i, body in enumerate(examples)]
lines += ["int main() {", *(f"Example{i}().run();" for i in range(len(examples))), "}"]
Path(sys.argv[1]).write_text("\n".join(lines) + "\n")
