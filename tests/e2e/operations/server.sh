# An MCP server on stdio. Its tool `greet` answers, and its tool `die` ends it without an answer.
answer() { echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$1}"; }
tool() { echo "{\"name\":\"$1\",\"description\":\"Does it.\",\"inputSchema\":{\"type\":\"object\"}}"; }
while read -r line; do
    id=${line#*\"id\":}
    id=${id%%[,\}]*}
    case $line in
    *'"initialize"'*) answer '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
    *'"ping"'*) answer '{}' ;;
    *'"tools/list"'*) answer "{\"tools\":[$(tool greet),$(tool die)]}" ;;
    *'"greet"'*) answer '{"content":[{"type":"text","text":"Hello."}]}' ;;
    *'"die"'*) exit 3 ;;
    esac
done
