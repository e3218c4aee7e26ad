"""The OpenAI Agents SDK, with sessions in SQLite, streaming. Usage: agents_peer.py CONVERSATIONS STATE"""

import asyncio
import sys
from pathlib import Path

from agents import Agent, Runner, SQLiteSession, function_tool, set_default_openai_api, set_tracing_disabled


def read_file(path: str) -> str:
    """Read a text file."""
    return Path(path).read_text()


async def converse(agent: Agent, name: str, state: str) -> None:
    result = Runner.run_streamed(agent, "go", session=SQLiteSession(name, f"{state}/state.db"), max_turns=10000)
    async for _ in result.stream_events():
        pass
    print(result.final_output)


async def main(conversations: int, state: str) -> None:
    set_tracing_disabled(True)
    set_default_openai_api("chat_completions")
    agent = Agent(name="peer", model="scripted", tools=[function_tool(read_file)])
    await asyncio.gather(*(converse(agent, f"c{number}", state) for number in range(conversations)))


asyncio.run(main(int(sys.argv[1]), sys.argv[2]))
