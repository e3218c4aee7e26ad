"""Drives `colossus acp` with the official client, and prints what came of each step.

Usage: acp_client.py COLOSSUS FOLDER STEPS, where STEPS is a JSON list. A step is {"load": true},
which loads the latest session, or has a "prompt". A prompt can have "answers", each the kind of an
option or "cancel", and "cancel_at", the kind of update at which it is cancelled.
"""

import asyncio
import json
import os
import sys
from typing import Any

import acp
from acp import schema


class Editor:
    def __init__(self) -> None:
        self.agent: Any = None
        self.step: dict[str, Any] = {}
        self.seen: list[Any] = []

    def record(self, message: Any) -> None:
        self.seen.append(message.model_dump(by_alias=True, exclude_none=True))

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        self.record(update)
        if update.session_update == self.step.get("cancel_at"):
            await self.agent.cancel(session_id=session_id)

    async def request_permission(
        self, session_id: str, tool_call: Any, options: list[Any], **_: Any
    ) -> Any:
        self.record(tool_call)
        kind = self.step["answers"].pop(0)
        if kind == "cancel":
            await self.agent.cancel(session_id=session_id)
            return schema.RequestPermissionResponse(
                outcome=schema.DeniedOutcome(outcome="cancelled")
            )
        chosen = next(option for option in options if option.kind == kind)
        return schema.RequestPermissionResponse(
            outcome=schema.AllowedOutcome(
                outcome="selected", option_id=chosen.option_id
            )
        )


async def prompt(agent: Any, session: str, blocks: list[Any]) -> str:
    request = schema.PromptRequest.model_validate(
        {"sessionId": session, "prompt": blocks}
    )
    try:
        reply = await agent.prompt(session_id=session, prompt=request.prompt)
    except acp.RequestError as error:
        return f"{error.code}: {error}"
    return str(reply.stop_reason)


async def main(program: str, folder: str, steps: list[dict[str, Any]]) -> None:
    editor = Editor()
    outcomes = []
    async with acp.spawn_agent_process(editor, program, "acp", env=os.environ) as (
        agent,
        _,
    ):
        editor.agent = agent
        await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
        session = (await agent.new_session(cwd=folder, mcp_servers=[])).session_id
        for step in steps:
            editor.step = step
            editor.seen = []
            if "load" in step:
                await agent.close_session(session_id=session)
                session = (await agent.list_sessions(cwd=folder)).sessions[0].session_id
                await agent.load_session(cwd=folder, session_id=session, mcp_servers=[])
                ending = "loaded"
            else:
                ending = await prompt(agent, session, step["prompt"])
            outcomes.append({"ending": ending, "seen": editor.seen})
    print(json.dumps(outcomes))


asyncio.run(main(sys.argv[1], sys.argv[2], json.loads(sys.argv[3])))
