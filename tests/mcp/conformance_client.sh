#!/usr/bin/env bash
# The client that the MCP conformance suite runs: the `colossus` at $COLOSSUS, used as a person would. $1 is the server.
set -uo pipefail
COLOSSUS_HOME=$(mktemp -d)
trap 'rm -rf "$COLOSSUS_HOME"' EXIT
export COLOSSUS_HOME BROWSER=$COLOSSUS_HOME/browser
printf '#!/bin/sh\nexec curl --silent --location --noproxy "*" "$1"\n' >"$BROWSER"
chmod +x "$BROWSER"

given() { # a field of the scenario's context
    [[ ${MCP_CONFORMANCE_CONTEXT:-} == *\"$1\"* ]] && node -p "JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT).$1"
}
SECRET=$(given client_secret) KEY=$(given private_key_pem) ID_TOKEN=$(given idp_id_token)
export SECRET KEY ID_TOKEN
client="clientId: '$(given client_id)'"
secret="clientSecretReference: 'env:SECRET'"
case $MCP_CONFORMANCE_SCENARIO in
auth/basic-cimd) oauth='clientId: "https://conformance-test.local/client-metadata.json"' ;;
auth/pre-registration) oauth="$client, $secret" ;;
auth/client-credentials-basic) oauth="grant: client_credentials, $client, $secret" ;;
auth/client-credentials-jwt) oauth="grant: client_credentials, $client, privateKeyReference: 'env:KEY'" ;;
auth/cross-app-*)
    provider="tokenUrl: '$(given idp_token_endpoint)', clientId: '$(given idp_client_id)', idTokenReference: 'env:ID_TOKEN'"
    oauth="grant: cross_app, $client, $secret, identityProvider: {$provider}"
    ;;
*) oauth= ;;
esac
cat >"$COLOSSUS_HOME/config.yaml" <<END
schemaVersion: 2
storage: {location: home_workspace, path: state.redb}
mcp: {servers: {s: {transport: streamable_http, url: "$1", timeoutMs: 5000, oauth: {$oauth}}}}
END

mcp() { # signs in when told to, at most twice
    for _ in 1 2 3; do
        said=$("$COLOSSUS" mcp "$@") && echo "$said" && return
        case $said in
        *'needs the scopes'*) scopes=${said#*\[} && "$COLOSSUS" mcp auth login s --scope "${scopes%%\]*}" >&2 || return ;;
        *'needs authorisation'*) "$COLOSSUS" mcp auth login s >&2 || return ;;
        *) return 1 ;;
        esac
    done
    return 1
}
tools=$(mcp tools s) || exit
for tool in $(sed -n 's/^    "id": "\(.*\)",$/\1/p' <<<"$tools"); do
    arguments='{}'
    [ "$tool" = add_numbers ] && arguments='{"a": 2, "b": 3}'
    if [[ $tool == *elicitation* ]]; then # on a terminal: agrees, and takes each default
        for answer in yes '' '' '' '' ''; do sleep 1.5 && echo "$answer"; done |
            script --quiet --return --command "'$COLOSSUS' mcp call s $tool" /dev/null || exit
    else
        mcp call s "$tool" "$arguments" || exit
    fi
done
