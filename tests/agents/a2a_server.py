"""An ordinary agent on the official A2A SDK, which knows nothing of rooms.

    python a2a_server.py [--version 0.3] [--task] [--token SECRET]

It prints its URL, and answers "echo: " and what it was sent: at once, or with --task from a task that takes a while.
A task also obeys a last word: "fail", "hang", "ask" (for more input), "status" (no artifact) or "context".
"""

import argparse
import asyncio
import socket

import uvicorn
from a2a.helpers.proto_helpers import new_task_from_user_message, new_text_message
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill, Message, Part
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import Response


class Echo(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        await event_queue.enqueue_event(new_text_message(f"echo: {context.get_user_input()}"))

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        print("cancelled", flush=True)
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


class SlowEcho(Echo):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        text = context.get_user_input()
        task = TaskUpdater(event_queue, context.task_id, context.context_id)

        def saying(words: str) -> Message:
            return task.new_agent_message([Part(text=words)])

        if context.current_task:
            await task.complete(saying(f"continued: {text}"))
            return
        await event_queue.enqueue_event(new_task_from_user_message(context.message))
        await task.start_work(saying("Thinking."))
        await asyncio.sleep(0.5)
        match text.split()[-1]:
            case "fail":
                await task.failed(saying("Out of ideas."))
            case "hang":
                await asyncio.Event().wait()
            case "ask":
                await task.requires_input(saying("Which one?"))
            case "status":
                await task.complete(saying("Only a status."))
            case "context":
                await task.complete(saying(context.context_id))
            case _:
                await task.add_artifact([Part(text="ec")], artifact_id="answer")
                await task.add_artifact([Part(text=f"ho: {text}")], artifact_id="answer", append=True)
                await task.complete(saying("Done."))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--version", default="1.0")
    parser.add_argument("--task", action="store_true")
    parser.add_argument("--token")
    args = parser.parse_args()

    async def check_token(request: Request, call_next: RequestResponseEndpoint) -> Response:
        if args.token and request.method == "POST" and request.headers.get("authorization") != f"Bearer {args.token}":
            return Response(status_code=401)
        return await call_next(request)

    listening = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listening.getsockname()[1]}"
    interface = AgentInterface(url=f"{url}/rpc", protocol_binding="JSONRPC", protocol_version=args.version)
    card = AgentCard(
        name="Echo",
        description="Repeats what it is told.",
        version="1",
        supported_interfaces=[interface],
        capabilities=AgentCapabilities(),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[AgentSkill(id="echo", name="Echo", description="Repeats.", tags=["test"])],
    )
    handler = DefaultRequestHandler(SlowEcho() if args.task else Echo(), InMemoryTaskStore(), card)
    rpc = create_jsonrpc_routes(handler, "/rpc", enable_v0_3_compat=args.version == "0.3")
    app = Starlette(
        routes=create_agent_card_routes(card) + rpc, middleware=[Middleware(BaseHTTPMiddleware, dispatch=check_token)]
    )
    print(url, flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listening])


if __name__ == "__main__":
    main()
