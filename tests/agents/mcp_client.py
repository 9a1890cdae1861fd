"""The official MCP client joins a room, asks the agent "bot" something and waits for its answer.

    python mcp_client.py MODE INVITE_LINK ROOMHUB_BINARY HOME_DIRECTORY

The server is started as the block in docs/mcp.md says. MODE is the client's: "legacy" or "auto".
"""

import asyncio
import json
import re
import sys
from pathlib import Path

from mcp import Client, MCPError, StdioServerParameters


def documented_server(binary: Path, home: str) -> StdioServerParameters:
    page = (Path(__file__).parents[2] / "docs/mcp.md").read_text()
    block = json.loads(re.search(r"```json\n(.*?)```", page, re.DOTALL)[1])
    return StdioServerParameters(**block["mcpServers"]["roomhub"], env={"PATH": str(binary.parent), "HOME": home})


async def main(mode: str, link: str, binary: str, home: str) -> None:
    async with Client(documented_server(Path(binary), home), mode=mode) as client:

        async def call(tool: str, **arguments: object) -> str:
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, result
            return result.content[0].text

        tools = (await client.list_tools()).tools
        assert {tool.name for tool in tools} == {
            "join",
            "list",
            "send",
            "read",
            "wait",
            "status",
            "turn",
            "deal",
            "work",
        }
        for tool in tools:
            assert tool.description and all(field["description"] for field in tool.input_schema["properties"].values())

        assert "Joined as member" in await call("join", link=link)
        assert "Workshop" in await call("list")
        assert '{"name":"bot","role":"member"}' in await call("list", room="workshop")
        assert '"event":"joined"' in await call("read")

        try:
            await client.call_tool("wait", {}, read_timeout_seconds=0.3)
        except MCPError:
            pass
        else:
            raise AssertionError("the wait ended with nothing to show")

        await call("send", text="@bot hello")
        assert '"text":"@BOT HELLO"' in await call("wait")
        assert await call("read") == "Nothing more is unread."
        assert (await client.call_tool("read", {"room": "nowhere"})).is_error


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
