"""A support service that streams its replies to a page which uses the AI SDK's `useChat`.

pip install fastapi uvicorn
MODEL_URL=http://127.0.0.1:11434/v1 MODEL=qwen3 uvicorn service:app
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import Depends, FastAPI, Header, Request
from fastapi.responses import StreamingResponse

from colossus_runtime import AsyncColossus, AsyncContext, AsyncPageResponse, Model, tool


@tool(read=True)
async def find_order(id: int, cx: AsyncContext) -> str:
    """Find one of the customer's orders."""
    return f"Order {id} of {cx.user} has shipped."


@tool
async def redirect_order(id: int, address: str) -> str:
    """Send an order to another address."""
    return f"Order {id} now goes to {address}."


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, AsyncColossus]]:
    async with AsyncColossus.open_workspace(
        ".",
        app="com.example.support",
        model=Model.openai_compatible(os.environ["MODEL_URL"], os.environ["MODEL"]),
        tools=[find_order, redirect_order],
        # A run that needs an approval stops, and the page asks its user.
        approval_mode="defer",
    ) as colossus:
        yield {"colossus": colossus}


app = FastAPI(lifespan=lifespan)


def signed_in(request: Request, x_user: Annotated[str, Header()]) -> AsyncColossus:
    # A real service takes the name from its own sign-in, and never from a header that anyone can set.
    colossus: AsyncColossus = request.state.colossus
    return colossus.for_caller(x_user)


User = Annotated[AsyncColossus, Depends(signed_in)]


def respond(response: AsyncPageResponse) -> StreamingResponse:
    return StreamingResponse(response, response.status, response.headers)


@app.post("/api/sessions")
async def new_chat(user: User) -> dict[str, str]:
    return {"id": (await user.sessions.new()).id}


@app.post("/api/chat")
async def chat(request: Request, user: User) -> StreamingResponse:
    return respond(await user.ai_sdk.post(await request.body(), may_answer=["redirect_order"]))


@app.get("/api/chat/{id}/messages")
async def messages(id: str, user: User) -> StreamingResponse:
    return respond(await user.ai_sdk.messages(id))


@app.get("/api/chat/{id}/stream")
async def reconnect(id: str, user: User, last_event_id: Annotated[str | None, Header()] = None) -> StreamingResponse:
    return respond(await user.ai_sdk.reconnect(id, last_event_id))
