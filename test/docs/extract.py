"""Writes the one whole program in the Markdown files, and another that runs every other C++ example.

usage: extract.py PROGRAM EXAMPLES FILE...
"""

import re
import sys
from pathlib import Path

includes, examples, programs = [], [], []
for page in map(Path, sys.argv[3:]):
    text = page.read_text()
    for block in re.finditer(r"^```cpp\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if "int main()" in block[1]:
            programs.append(block[1])
            continue
        includes += re.findall(r"^#include.*", block[1], re.MULTILINE)
        line = text.count("\n", 0, block.start(1)) + 1
        examples.append(f'#line {line} "{page}"\n' + re.sub(r"^#include.*", "", block[1], flags=re.MULTILINE))
assert examples, "no examples were found"
(program,) = programs
Path(sys.argv[1]).write_text(program)

lines = ['#include "docs/context.h"', *includes]
lines += [f"struct Example{i} : DocsContext {{ void run() {{\n{body}}} }};" for i, body in enumerate(examples)]
lines += ["int main() {", *(f"Example{i}().run();" for i in range(len(examples))), "}"]
Path(sys.argv[2]).write_text("\n".join(lines) + "\n")
