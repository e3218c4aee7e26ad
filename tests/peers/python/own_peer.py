"""Colossus's Python package, durable and streaming. Usage: own_peer.py CONVERSATIONS"""

import asyncio
import os
import sys
from pathlib import Path

from colossus_runtime import AsyncColossus, Model, tool


@tool(read=True)
def read_file(path: str) -> str:
    """Read a text file."""
    return Path(path).read_text()


async def converse(colossus: AsyncColossus) -> None:
    run = colossus.stream("go")
    async for _ in run:
        pass
    print((await run).text)


async def main(conversations: int) -> None:
    model = Model.openai_compatible(os.environ["OPENAI_BASE_URL"], "scripted", context_window=1_000_000)
    async with AsyncColossus.open_workspace(".", app="peer", model=model, tools=[read_file], max_turns=10000) as opened:
        await asyncio.gather(*(converse(opened) for _ in range(conversations)))


asyncio.run(main(int(sys.argv[1])))
