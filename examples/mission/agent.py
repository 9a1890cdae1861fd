"""The three agents of run.sh. Each run reads one capsule on stdin, and prints a result or what it needs first."""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def editor(capsule: Json) -> Json:
    known = {(asked["kind"], asked["key"]): asked.get("answer") for asked in capsule["answers"]}
    if not known:
        return {
            "requests": [
                {"kind": "NEED_INFO", "key": "version"},
                {"kind": "ARTIFACT_REQUEST", "key": "changes", "capabilities": ["writing"]},
            ]
        }
    if ("DELEGATE", "notes") not in known:
        facts = {"version": known["NEED_INFO", "version"], "changes": known["ARTIFACT_REQUEST", "changes"]}
        return {"requests": [{"kind": "DELEGATE", "key": "notes", "detail": facts, "capabilities": ["writing"]}]}
    notes = known["DELEGATE", "notes"]
    if ("REVIEW_REQUEST", "notes") not in known:
        return {"requests": [{"kind": "REVIEW_REQUEST", "key": "notes", "detail": notes, "capabilities": ["review"]}]}
    return {"result": notes} if known["REVIEW_REQUEST", "notes"] == "approve" else {"fail": "the notes were rejected"}


def writer(capsule: Json) -> Json:
    if capsule["package"]["key"] == "changes":
        return {"result": Path("CHANGES").read_text().splitlines()}
    half_way = Path(os.environ["HALF_WAY"])
    if not half_way.exists():
        # Gives run.sh its moment to kill everyone.
        half_way.touch()
        time.sleep(600)
    return {"result": f"Version {capsule['detail']['version']}: {', '.join(capsule['detail']['changes'])}."}


def reviewer(capsule: Json) -> Json:
    return {"result": "approve" if capsule["state"]["version"] in capsule["detail"] else "reject"}


if __name__ == "__main__":
    role = {"editor": editor, "writer": writer, "reviewer": reviewer}[sys.argv[1]]
    print(json.dumps(role(json.load(sys.stdin))))
