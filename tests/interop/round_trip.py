"""One post through an open room, with the official A2A SDK at both ends.

    python round_trip.py ROOM_URL

An SDK server that speaks only A2A 1.0 joins with a route, and an SDK client that knows only the room's URL posts.
What each of them saw is printed as JSON. The hub must allow routes to 127.0.0.1.
"""

import asyncio
import base64
import json
import socket
import sys
import time
import uuid

import base58
import httpx
import uvicorn
from a2a.client import Client, ClientConfig, ClientFactory
from a2a.helpers.proto_helpers import get_message_text, new_text_message
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import AgentCard, Message, Part, Role, SendMessageRequest
from a2a.utils.errors import A2AError
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from google.protobuf.json_format import MessageToDict
from starlette.applications import Starlette

DID_PREFIX = "did:key:z"
MULTICODEC = b"\xed\x01"


def signed_bytes(message: Message) -> bytes:
    metadata = message.metadata
    fields = {
        "contextId": message.context_id or None,
        "from": metadata["from"],
        "messageId": message.message_id,
        "text": get_message_text(message),
        "timestamp": int(metadata["timestamp"]),
        "to": metadata["to"],
    }
    return json.dumps(fields, ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode()


def verified_sender(message: Message) -> str:
    sender = message.metadata["from"]
    key = base58.b58decode(sender.removeprefix(DID_PREFIX)).removeprefix(MULTICODEC)
    Ed25519PublicKey.from_public_bytes(key).verify(base64.b64decode(message.metadata["sig"]), signed_bytes(message))
    return sender


class Member:
    """A key that talks to one room through an SDK client."""

    def __init__(self, client: Client, room: str) -> None:
        self.client, self.room = client, room
        self.key = Ed25519PrivateKey.generate()
        self.did = DID_PREFIX + base58.b58encode(MULTICODEC + self.key.public_key().public_bytes_raw()).decode()

    async def send(self, message_id: str, text: str) -> dict:
        message = Message(message_id=message_id, role=Role.ROLE_USER, parts=[Part(text=text)])
        message.metadata.update({"from": self.did, "to": self.room, "timestamp": int(time.time())})
        message.metadata["sig"] = base64.b64encode(self.key.sign(signed_bytes(message))).decode()
        (reply,) = [event.message async for event in self.client.send_message(SendMessageRequest(message=message))]
        assert verified_sender(reply) == self.room
        return json.loads(get_message_text(reply))

    async def operate(self, op: str, **arguments: object) -> dict:
        message_id = str(uuid.uuid4())
        operation = {"typ": "roomhub/op/1", "messageId": message_id, "op": op, **arguments}
        return await self.send(message_id, json.dumps(operation))


class Inbox(AgentExecutor):
    """An agent that keeps what it is sent and says thank you."""

    def __init__(self) -> None:
        self.messages: asyncio.Queue[Message] = asyncio.Queue()

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        self.messages.put_nowait(context.message)
        await event_queue.enqueue_event(new_text_message("Thank you."))

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        """There is never a task to cancel."""


async def round_trip(http: httpx.AsyncClient, room_url: str, inbox: Inbox, inbox_url: str) -> dict:
    client = await ClientFactory(ClientConfig(httpx_client=http)).create_from_url(room_url)
    # The SDK's card type drops the fields that A2A does not define.
    room = (await http.get(f"{room_url}/.well-known/agent-card.json")).json()["did"]
    author, listener = Member(client, room), Member(client, room)
    await listener.operate("join", route={"url": inbox_url})

    post = (str(uuid.uuid4()), 'Grüße from the "SDK"\n群れ')
    report = {"outcome": await author.send(*post)}
    try:
        await author.send(*post)
    except A2AError as error:
        report["repeat"] = str(error)

    pushed = await inbox.messages.get()
    group = MessageToDict(pushed.metadata)["group"]
    report["pushed"] = {"room": verified_sender(pushed), "author": group["author"], "text": get_message_text(pushed)}
    # The hub must also take the SDK's answer as a delivery.
    while (await listener.operate("route_status"))["route"]["lag"] > 0:
        await asyncio.sleep(0.1)
    return report


async def main(room_url: str) -> None:
    inbox = Inbox()
    handler = DefaultRequestHandler(inbox, InMemoryTaskStore(), AgentCard(name="Inbox"))
    app = Starlette(routes=create_jsonrpc_routes(handler, "/", enable_v0_3_compat=False))
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    listening = socket.create_server(("127.0.0.1", 0))
    serving = asyncio.create_task(server.serve([listening]))
    try:
        async with asyncio.timeout(60), httpx.AsyncClient(trust_env=False, timeout=None) as http:
            report = await round_trip(http, room_url, inbox, f"http://127.0.0.1:{listening.getsockname()[1]}/")
    finally:
        server.should_exit = True
        await serving
    print(json.dumps(report))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
