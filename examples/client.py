"""Creates a run on a worker and watches it, with nothing but the .proto file.

pip install grpcio-tools
python -m grpc_tools.protoc -I colossus-sdk/proto --python_out=. --grpc_python_out=. \
    colossus/api/v1alpha1/colossus.proto
COLOSSUS_BEARER=... PYTHONPATH=. python examples/client.py DIRECTORY SHA256 PROMPT
"""

import hashlib
import json
import os
import ssl
import sys
import uuid
from pathlib import Path

import grpc
from colossus.api.v1alpha1 import colossus_pb2 as api
from colossus.api.v1alpha1 import colossus_pb2_grpc as services


def main(directory: Path, pinned_sha256: str, prompt: str) -> None:
    certificate = (directory / "certificate.pem").read_text()
    found = hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate)).hexdigest()
    if found != pinned_sha256:
        sys.exit("that is not the pinned worker")
    endpoint = json.loads((directory / "endpoint.json").read_text())["endpoint"]
    credentials = grpc.composite_channel_credentials(
        grpc.ssl_channel_credentials(certificate.encode()),
        grpc.access_token_call_credentials(os.environ["COLOSSUS_BEARER"]),
    )
    address = endpoint.removeprefix("https://")
    direct = [("grpc.enable_http_proxy", 0)]
    with grpc.secure_channel(address, credentials, direct) as channel:
        agent = services.AgentServiceStub(channel)
        request = api.RunRequest(prompt=prompt, idempotency_key=str(uuid.uuid4()))
        run = agent.CreateRun(request)
        for watched in agent.WatchRun(api.WatchRunRequest(id=run.id)):
            print(watched.event.text, end="", flush=True)
            if watched.event.HasField("finished"):
                print(f"\n{watched.event.finished.status}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3])
