"""Has your configured model edit a file, through a sidecar. Then undoes the edit."""

import json
from subprocess import PIPE, Popen

sidecar = Popen(["colossus", "worker", "--stdio"], stdin=PIPE, stdout=PIPE, text=True)


def send(**message: object) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), file=sidecar.stdin, flush=True)


def call(method: str, **params: object) -> dict[str, object]:
    send(id=1, method=method, params=params)
    for message in map(json.loads, sidecar.stdout or []):
        match message:
            case {"params": {"event": {"type": "text", "text": text}}}:
                print(text, end="", flush=True)
            case {"method": "tool.call", "id": asked}:
                send(id=asked, result={"output": "Order 7 has shipped."})
            case {"method": "approval.ask", "id": asked, "params": approval}:
                is_edit = approval["request"]["action"] == "filesystem.write"
                send(id=asked, result={"answer": "approve" if is_edit else "deny"})
            case {"method": "question.ask", "id": asked}:
                send(id=asked, result={"answer": None})
            case {"result": result}:
                return dict(result)
            case {"error": error}:
                raise SystemExit(error["message"])
    raise SystemExit("the sidecar has ended")


tool = {"name": "orders.last", "description": "Finds the last order.", "class": "read"}
call("initialize", tools=[tool | {"input_schema": {"type": "object"}}])
run = call("runs.start", prompt="Write the state of the last order to ORDER.md.")
print("\nUndone:", call("runs.undo", id=run["run_id"])["restored"])
print("The journal is whole:", call("audit.verify")["ok"])
sidecar.communicate()
