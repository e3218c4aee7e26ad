"""Drives `colossus mcp serve` with the official MCP SDK, and prints what came of each call.

Usage: mcp_client.py COLOSSUS CALLS, where CALLS is a JSON list of [tool, arguments, approve].
"""

import asyncio
import json
import os
import sys
from typing import Any

from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult


async def main(program: str, calls: list[tuple[str, dict[str, Any], bool]]) -> None:
    questions: list[str] = []
    approves = False

    async def answer(_context: object, request: Any) -> ElicitResult:
        questions.append(request.message)
        return ElicitResult(action="accept", content={"allow": approves})

    server = StdioServerParameters(
        command=program, args=["mcp", "serve"], env=dict(os.environ)
    )
    async with Client(server, elicitation_callback=answer) as client:
        tools = [tool.name for tool in (await client.list_tools()).tools]
        results = []
        for tool, arguments, approve in calls:
            approves = approve
            result = await client.call_tool(tool, arguments)
            kinds = [block.type for block in result.content]
            results.append([result.is_error, result.content[0].text, kinds])
    print(json.dumps({"tools": tools, "results": results, "questions": questions}))


asyncio.run(main(sys.argv[1], json.loads(sys.argv[2])))
