# yaml-language-server: $schema=../docs/workflow.schema.json
apiVersion: colossus.dev/v1alpha1
kind: Workflow
metadata: {name: release-notes, version: "1.0.0"}
inputs: {type: object}
capabilities: [filesystem.write]
steps:
  - {id: draft, type: agent, prompt: "Summarise ${{ inputs.tag }}"}
  - {id: review, type: approval, prompt: "Publish?"}
  - {id: save, type: tool, tool: filesystem.write, arguments: {path: NOTES.md, content: "${{ steps.draft.output }}"}}
