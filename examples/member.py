"""A member in Python: it joins with a new key, prints each verified post, and posts each line of its input.

    pip install -r examples/requirements.txt
    python examples/member.py <invite link or room URL> [name]

docs/messages.md and docs/log.md have the formats. To stay short it stops at the first failure, where a real member
would retry, shows no metadata, and does not follow delegated keys.
"""

import base64
import hashlib
import json
import os
import re
import sys
import threading
import time
import urllib.request
import uuid
from collections.abc import Callable, Iterator
from typing import Any
from urllib.error import HTTPError, URLError

import base58
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

Json = dict[str, Any]
DID_PREFIX, ED25519_CODEC = "did:key:z", b"\xed\x01"
SIGNED_FIELDS = ("contextId", "from", "messageId", "text", "timestamp", "to")


def canonical(value: Json) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()


def verify(did: str, fields: Json, sig: str) -> None:
    key = base58.b58decode(did.removeprefix(DID_PREFIX)).removeprefix(ED25519_CODEC)
    try:
        Ed25519PublicKey.from_public_bytes(key).verify(base64.b64decode(sig), canonical(fields))
    except InvalidSignature:
        raise ValueError(f"the hub sent something that {did} did not sign") from None


def fetch(url: str, body: Json | None = None) -> Any:
    request = urllib.request.Request(url, canonical(body) if body else None, {"Content-Type": "application/json"})
    try:
        with urllib.request.urlopen(request, timeout=60) as response:
            return json.load(response)
    except HTTPError as error:
        raise ValueError(json.load(error)["detail"]) from None
    except URLError as error:
        raise ValueError(f"cannot reach {request.host} ({error.reason}); check that the hub is running") from None


class Member:
    def __init__(self, room_url: str, room: str) -> None:
        self.room_url, self.room = room_url, room
        self.key = Ed25519PrivateKey.generate()
        self.did = DID_PREFIX + base58.b58encode(ED25519_CODEC + self.key.public_key().public_bytes_raw()).decode()

    def send(self, text: str, message_id: str) -> Any:
        """The outcome in the room's signed reply."""
        route = {"from": self.did, "to": self.room, "timestamp": int(time.time())}
        ids = {"messageId": message_id, "contextId": None}
        sig = base64.b64encode(self.key.sign(canonical({**route, **ids, "text": text}))).decode()
        parts = [{"kind": "text", "text": text}]
        message = {"kind": "message", "role": "user", **ids, "parts": parts, "metadata": {**route, "sig": sig}}
        call = {"jsonrpc": "2.0", "id": 1, "method": "message/send", "params": {"message": message}}
        answer = fetch(self.room_url, call)
        if "error" in answer:
            raise ValueError(answer["error"]["data"]["detail"])
        outcome, stamp = answer["result"]["parts"][0]["text"], answer["result"]["metadata"]
        reply_id = "roomhub:re:" + hashlib.sha256(sig.encode()).hexdigest()
        reply = (None, self.room, reply_id, outcome, stamp["timestamp"], self.did)
        verify(self.room, dict(zip(SIGNED_FIELDS, reply, strict=True)), stamp["sig"])
        return json.loads(outcome)

    def perform(self, op: str, **arguments: object) -> Any:
        message_id = uuid.uuid4().hex
        operation = {"typ": "roomhub/op/1", "messageId": message_id, "op": op, **arguments}
        return self.send(json.dumps(operation), message_id)

    def entries(self, after: int) -> Iterator[Json]:
        """The log as it grows. Each page must carry the chain on to a head that the room signed."""
        chain = b""
        while True:
            page = self.perform("read", after=after, wait=30)
            chain = chain or bytes.fromhex(page["prev"])
            for slot in page["entries"]:
                is_erased = isinstance(slot, dict)
                digest = bytes.fromhex(slot["digest"]) if is_erased else hashlib.sha256(slot.encode()).digest()
                chain, after = hashlib.sha256(chain + digest).digest(), after + 1
            head = {"typ": "roomhub/head/1", "room": self.room, "seq": after, "hash": chain.hex()}
            verify(self.room, head, page["head"]["sig"])
            yield from (json.loads(slot) for slot in page["entries"] if isinstance(slot, str))


def printable(text: str) -> str:
    """Keeps other people's text from steering the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def listen(me: Member, after: int) -> None:
    names = {member["did"]: member["name"] for member in me.perform("members", limit=1000)["items"]}
    for entry in me.entries(after):
        if entry["kind"] == "closed":
            return
        if entry["kind"] in ("joined", "profile"):
            names[entry["did"]] = entry["name"]
        elif "keystate" in entry:
            print(f"(entry {entry['seq']} is signed by a delegated key, and is not shown)", flush=True)
        elif entry["kind"] == "post":
            author = entry["from"]
            verify(author, {field: entry.get(field) for field in SIGNED_FIELDS} | {"to": me.room}, entry["sig"])
            # Anyone may take any name, so the end of the key comes first.
            print(printable(f"[{author[-8:]}] {names.get(author, '')}: {entry['text']}"), flush=True)


def speak(me: Member) -> None:
    for line in filter(str.strip, sys.stdin):
        me.send(line.rstrip("\r\n"), uuid.uuid4().hex)


def main() -> None:
    if len(sys.argv) not in (2, 3) or not re.match(r"\s*https?://[^/]+/(i|rooms)/", sys.argv[1], re.IGNORECASE):
        raise ValueError("give an invite link or a room's URL, and a name if you like")
    card = fetch(sys.argv[1])
    me = Member(card["url"], "did:key:" + card["url"].rpartition("/")[2])
    joined = me.perform("join", invite=card.get("nonce"), name=sys.argv[2] if sys.argv[2:] else "python")
    if joined["status"] != "joined":
        raise ValueError("this room takes requests; ask one of its admins for an invite link")
    print(f"Joined as {me.did}", file=sys.stderr)
    threading.Thread(target=exit_after, args=[lambda: speak(me)], daemon=True).start()
    listen(me, joined["seq"])


def exit_after(work: Callable[[], None]) -> None:
    """Ends the whole program when either thread is done, though the other is blocked in a read."""
    try:
        work()
    except (OSError, ValueError) as error:
        print(printable(f"error: {error}"), file=sys.stderr, flush=True)
        os._exit(1)
    except KeyboardInterrupt:
        pass
    os._exit(0)


if __name__ == "__main__":
    exit_after(main)
