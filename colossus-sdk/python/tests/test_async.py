import asyncio
import json
import os
import runpy
import time

import pytest
from conftest import ROOT, results

from colossus_runtime import AsyncColossus, AsyncContext, tool
from colossus_runtime.testing import ScriptedModel


def test_async_tools_run_on_the_apps_loop_and_plain_ones_do_not_block_it():
    async def main():
        loop = asyncio.get_running_loop()

        @tool
        async def on_loop() -> bool:
            return asyncio.get_running_loop() is loop

        @tool(read=True)
        def in_thread() -> str:
            return asyncio.run_coroutine_threadsafe(asyncio.sleep(0, "free"), loop).result(60)

        async def approve(approval):
            return approval.request.action == "on_loop"

        model = ScriptedModel().call("on_loop", {}).call("in_thread", {}).say("All done.").say("[1]")
        options = {"model": model, "tools": [on_loop, in_thread], "on_approval": approve}
        async with AsyncColossus.open_workspace(".", app="test", **options) as colossus:
            run = colossus.stream("Go")
            assert "".join([text async for text in run.text()]) == (await run).text == "All done."
            assert results(model) == ["true", "free"]
            assert (await colossus.run("Count", output=list[int])).output == [1]
            assert len(await colossus.sessions.list()) == 2

    asyncio.run(main())


def test_cancelling_a_task_cancels_its_run_and_its_read():
    async def main():
        begun, dropped = asyncio.Event(), asyncio.Event()

        @tool(read=True)
        async def forever(cx: AsyncContext) -> None:
            try:
                begun.set()
                await asyncio.sleep(600)
            finally:
                dropped.set()

        model = ScriptedModel().call("forever", {})
        colossus = await AsyncColossus.open_workspace(".", app="test", model=model, tools=[forever])
        task = asyncio.create_task(colossus.run("Go"))
        await begun.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        await dropped.wait()
        [run] = await colossus.runs.list()
        assert [event async for event in colossus.runs.watch(run.id)][-1].status == "cancelled"
        await colossus.close()

    asyncio.run(main())


def frames(response):
    lines = [line.removeprefix("data: ") for line in response.text.splitlines() if line.startswith("data: {")]
    return [json.loads(line) for line in lines]


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
def test_the_example_service_streams_asks_and_keeps_users_apart(model_server, monkeypatch):
    from fastapi.testclient import TestClient

    monkeypatch.setenv("MODEL_URL", model_server("redirect_order", {"id": 7, "address": "Rome"}))
    monkeypatch.setenv("MODEL", "scripted")
    app = runpy.run_path(ROOT / "colossus-sdk/python/examples/service.py")["app"]
    with TestClient(app, headers={"x-user": "ada"}) as page:
        id = page.post("/api/sessions").json()["id"]
        assert page.get(f"/api/chat/{id}/stream").status_code == 204
        prompt = {"id": id, "messages": [{"role": "user", "parts": [{"type": "text", "text": "Move it"}]}]}
        refused = page.post("/api/chat", json=prompt, headers={"x-user": "eve"})
        assert (refused.status_code, refused.json()["code"]) == (404, "not_found")
        assert page.post("/api/chat", content=b"\xff").status_code == 400

        asked = page.post("/api/chat", json=prompt)
        assert asked.headers["content-type"] == "text/event-stream"
        [approval] = [frame["approvalId"] for frame in frames(asked) if frame["type"] == "tool-approval-request"]
        part = {"type": "tool-x", "state": "approval-responded", "approval": {"id": approval, "approved": True}}
        answered = page.post("/api/chat", json={"id": id, "messages": [{"role": "assistant", "parts": [part]}]})
        assert "Order 7 now goes to Rome." in answered.text
        assert [message["role"] for message in page.get(f"/api/chat/{id}/messages").json()] == ["user", "assistant"]


@pytest.mark.filterwarnings("ignore")
def test_a_notebook_runs_both_apis_and_survives_an_interrupt():
    from jupyter_client.manager import start_new_kernel

    manager, kernel = start_new_kernel(cwd=os.getcwd())
    try:

        def execute(source):
            return kernel.execute_interactive(source, timeout=60)["content"]

        opened = execute(
            "from colossus_runtime import *\nfrom colossus_runtime.testing import *\n"
            "@tool(read=True)\nasync def wait(cx: AsyncContext) -> None:\n"
            "    open('waiting', 'w').close(); await cx.wait_until_cancelled()\n"
            "model = ScriptedModel().call('wait', {}).say('sync').say('async')\n"
            "colossus = Colossus.open_workspace('.', app='test', model=model, tools=[wait])"
        )
        assert opened["status"] == "ok"
        kernel.execute("colossus.run('Wait')", stop_on_error=False)
        while not os.path.exists("waiting"):
            time.sleep(0.01)
        manager.interrupt_kernel()
        assert kernel.get_shell_msg(timeout=60)["content"]["ename"] == "KeyboardInterrupt"
        both = execute(
            "assert colossus.run('Hi').text == 'sync'\n"
            "async with AsyncColossus.open_workspace('.', app='test', model=model) as other:\n"
            "    assert (await other.run('Hi')).text == 'async'"
        )
        assert both["status"] == "ok"
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel(now=True)
