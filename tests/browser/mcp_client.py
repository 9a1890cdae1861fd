"""The official MCP client before the server that the arguments start: [tool, arguments] in, a JSON string out."""

import asyncio
import json
import os
import sys

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client


async def main() -> None:
    server = StdioServerParameters(command=sys.argv[1], args=sys.argv[2:], env=dict(os.environ))
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        while line := await asyncio.to_thread(sys.stdin.readline):
            result = await session.call_tool(*json.loads(line))
            assert not result.is_error, result
            print(json.dumps(result.content[0].text), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
