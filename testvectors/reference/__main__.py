"""The line protocol: one case in, one answer out."""

import json
import sys

from .operations import answer

for line in sys.stdin.buffer:
    if line.strip():
        case = json.loads(line)
        print(json.dumps(answer(case["operation"], case["input"])), flush=True)
