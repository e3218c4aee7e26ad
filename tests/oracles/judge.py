"""Judges requests, streams and signatures with the providers' own SDKs.

Usage: judge.py CASES.json. It prints each case that is refused, and then exits with 1.
"""

import base64
import json
import os
import sys
from typing import Any

import anthropic
import botocore.session
import openai
import pydantic
from anthropic.types import RawMessageStreamEvent
from anthropic.types import message_create_params as messages
from anthropic.types.beta import message_create_params as beta_messages
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.eventstream import EventStream
from botocore.parsers import EventStreamJSONParser
from botocore.validate import validate_parameters
from openai.types.chat import ChatCompletionChunk, completion_create_params
from openai.types.responses import ResponseStreamEvent, response_create_params
from typed import check

Case = dict[str, Any]
CONVERSE = (
    botocore.session.Session()
    .get_service_model("bedrock-runtime")
    .operation_model("ConverseStream")
)


def check_request(case: Case) -> None:
    body = json.loads(case["body"])
    if case["wire"] == "converse":
        validate_parameters({"modelId": "m", **body}, CONVERSE.input_shape)
    elif case["wire"] == "chat":
        # OpenAI has no such field. It goes back only to a server that sent it.
        for message in body["messages"]:
            message.pop("reasoning_content", None)
        check(body, completion_create_params.CompletionCreateParamsStreaming)
    elif case["wire"] == "responses":
        check(body, response_create_params.ResponseCreateParamsStreaming)
    elif "anthropic-beta" in case["head"]:
        check(body, beta_messages.MessageCreateParamsStreaming)
    else:
        check(body, messages.MessageCreateParamsStreaming)


def client_that_gets(sdk: Any, client_class: Any, stream: bytes) -> Any:
    """Makes an SDK's client whose every request is answered with this stream, without a socket."""
    http = sys.modules[sdk.DefaultHttpxClient.__mro__[1].__module__.partition(".")[0]]
    headers = {"content-type": "text/event-stream"}
    transport = http.MockTransport(
        lambda _: http.Response(200, headers=headers, content=stream)
    )
    return client_class(api_key="made-up", http_client=http.Client(transport=transport))


def validate_events(stream: bytes, event_type: Any) -> None:
    adapter = pydantic.TypeAdapter(event_type)
    for line in stream.decode().splitlines():
        if line.startswith("data: {"):
            adapter.validate_json(line.removeprefix("data: "))


def read_chat(stream: bytes) -> tuple[str, int]:
    validate_events(stream, ChatCompletionChunk)
    client = client_that_gets(openai, openai.OpenAI, stream)
    with client.chat.completions.stream(model="m", messages=[]) as events:
        message = events.get_final_completion().choices[0].message
    return message.content, len(message.tool_calls or [])


def read_responses(stream: bytes) -> tuple[str, int]:
    validate_events(stream, ResponseStreamEvent)
    client = client_that_gets(openai, openai.OpenAI, stream)
    with client.responses.stream(model="m", input="") as events:
        response = events.get_final_response()
    return response.output_text, sum(
        item.type == "function_call" for item in response.output
    )


def read_messages(stream: bytes) -> tuple[str, int]:
    validate_events(stream, RawMessageStreamEvent)
    client = client_that_gets(anthropic, anthropic.Anthropic, stream)
    with client.messages.stream(model="m", max_tokens=1, messages=[]) as events:
        blocks = events.get_final_message().content
    text = "".join(block.text for block in blocks if block.type == "text")
    return text, sum(block.type == "tool_use" for block in blocks)


class RawStream:
    def __init__(self, data: bytes) -> None:
        self.data = data

    def stream(self) -> list[bytes]:
        return [self.data]


def read_converse(stream: bytes) -> tuple[str, int]:
    shape = CONVERSE.output_shape.members["stream"]
    events = list(
        EventStream(RawStream(stream), shape, EventStreamJSONParser(), CONVERSE.name)
    )
    for event in events:
        validate_parameters(event, shape)
    deltas = [
        event["contentBlockDelta"]["delta"]
        for event in events
        if "contentBlockDelta" in event
    ]
    text = "".join(delta.get("text", "") for delta in deltas)
    return text, sum("contentBlockStart" in event for event in events)


def check_stream(case: Case) -> None:
    readers = {
        "chat": read_chat,
        "responses": read_responses,
        "messages": read_messages,
        "converse": read_converse,
    }
    read = readers[case["wire"]](base64.b64decode(case["stream"]))
    if read != (case["text"], case["calls"]):
        raise ValueError(f"the SDK read {read}")


def check_signature(case: Case) -> None:
    """Signs the same request again, as AWS does to check it."""
    request_line, *lines = case["head"].strip().split("\r\n")
    method, path, _ = request_line.split(" ")
    headers = dict(line.split(": ", 1) for line in lines)
    fields = dict(
        part.strip(",").split("=") for part in headers["authorization"].split(" ")[1:]
    )
    # The hash of the body is left for botocore to work out.
    signed = {name: headers[name] for name in fields["SignedHeaders"].split(";")}
    request = AWSRequest(
        method, f"http://{headers['host']}{path}", signed, case["body"].encode()
    )
    request.context["timestamp"] = headers["x-amz-date"]
    credentials = Credentials(
        os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
    )
    signer = SigV4Auth(credentials, "bedrock", os.environ["AWS_REGION"])
    request.headers.replace_header("x-amz-content-sha256", signer.payload(request))
    string_to_sign = signer.string_to_sign(request, signer.canonical_request(request))
    if signer.signature(string_to_sign, request) != fields["Signature"]:
        raise ValueError(f"the signature of {path} differs")
    if signed["x-amz-security-token"] != os.environ["AWS_SESSION_TOKEN"]:
        raise ValueError("the session token differs")


def main() -> int:
    checks = {
        "request": check_request,
        "stream": check_stream,
        "signature": check_signature,
    }
    refused = 0
    with open(sys.argv[1], encoding="utf-8") as file:
        cases = json.load(file)
    for number, case in enumerate(cases):
        try:
            checks[case["check"]](case)
        except Exception as error:  # noqa: BLE001 Each SDK has its own errors.
            print(
                f"case {number}, a {case['check']} of {case.get('wire')}: {error!r:.1500}"
            )
            refused += 1
    return int(refused > 0)


if __name__ == "__main__":
    sys.exit(main())
