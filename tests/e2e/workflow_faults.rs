//! A definition is refused, with the line of each fault, before anything runs.

use colossus_sdk::workflow::{Workflow, WorkflowSource, WorkflowStep};
use serde_json::json;

use crate::support::{World, assert_has};
use crate::workflows::{register, yaml};

#[tokio::test]
async fn each_fault_is_named_with_its_line_before_anything_runs() {
    let world = World::new();
    let colossus = world.open_with(json!({})).await.unwrap();
    let workflows = colossus.workflows();
    register(
        &workflows,
        "writer",
        "capabilities: [filesystem.write]\nsteps: [{id: a, type: emit, value: 1}]",
    )
    .await;
    let emit = |expression: &str| format!("type: emit, value: \"${{{{ {expression} }}}}\"");
    let shell = |arguments: &str| format!("type: tool, tool: shell.run, arguments: {arguments}");
    let cases = [
        ("type: tool, tool: nope".into(), "there is no tool `nope`"),
        ("type: loop".into(), "unknown value `loop`"),
        ("type: emit, valeu: 1".into(), "did you mean `value`"),
        (
            "type: emit, value: 1, prompt: x".into(),
            "takes no `prompt`",
        ),
        ("type: agent".into(), "lacks `prompt`"),
        (
            "type: agent, prompt: x, role: poet".into(),
            "has the role `poet`",
        ),
        (
            "type: tool, tool: filesystem.read, arguments: {path: a}".into(),
            "`capabilities` does not list filesystem.read",
        ),
        (shell("{comand: a}"), "the arguments of shell.run are wrong"),
        (
            "type: tool, tool: shell.run, retries: 1, arguments: {command: a}".into(),
            "not safe to repeat",
        ),
        (
            shell("{command: 'echo ${{ inputs.n }}'}"),
            "cannot be a part of a shell's command",
        ),
        (
            shell("{argv: [env, /bin/sh, -ec, '${{ inputs.n }}']}"),
            "cannot be a part of a shell's command",
        ),
        (
            shell("{argv: [bash, --norc, -eo, pipefail, -c, 'echo ${{ inputs.n }}']}"),
            "the code or the options of bash",
        ),
        (
            shell("{command: make, env: {BASH_ENV: '${{ inputs.n }}'}}"),
            "cannot set BASH_ENV",
        ),
        (
            shell(r#"{argv: "${{ ['sh', '-c', 'echo ' + inputs.n] }}"}"#),
            "the code or the options of sh",
        ),
        (
            "type: wait_for_input, prompt: x, schema: {not: {$ref: '#'}}".into(),
            "in a circle",
        ),
        (
            shell("'${{ inputs }}'"),
            "cannot be a part of a shell's command",
        ),
        (
            "type: workflow, workflow: w, version: '1'".into(),
            "a cycle: w@1 > w@1",
        ),
        (
            "type: workflow, workflow: writer, version: '2'".into(),
            "no registered version 2",
        ),
        (
            "type: workflow, workflow: writer, version: '1'".into(),
            "may use filesystem.write",
        ),
        (
            "type: foreach, items: [1, 2], max_items: 1, steps: []".into(),
            "within max_items",
        ),
        (
            "type: parallel, branches: [[{id: x, type: emit, value: 1}], \
             [{id: y, type: emit, value: '${{ steps.x.output }}'}]]"
                .into(),
            "no step `x`",
        ),
        (
            "type: condition, expression: 'true', then: [{id: a, type: emit, value: 1}]".into(),
            "used twice",
        ),
        ("type: emit, value: '${{ 1'".into(), "is not closed"),
        (emit("steps.b.output"), "no step `b`"),
        (emit("steps.a.result"), "no `result`"),
        (emit("inputs.m"), "declares no `m`"),
        (emit("item"), "no variable `item`"),
        (emit("exec('rm')"), "no function `exec`"),
        (emit("1 +"), "is not CEL"),
        (emit(&"(".repeat(5000)), "limit of 12 nested brackets"),
        (emit(&"1+".repeat(5000)), "limit of 256 tokens"),
    ];
    for (step, fault) in cases {
        let text = yaml(
            "w",
            &format!(
                "inputs: {{properties: {{n: {{}}}}}}\ncapabilities: [shell.run]\n\
                 steps:\n  - {{id: a, type: emit, value: 1}}\n  - {{id: b, {step}}}\n"
            ),
        );
        let error = workflows
            .register(WorkflowSource::yaml(text))
            .await
            .unwrap_err();
        assert_has(&error, fault);
        assert_has(&error, "line 8");
    }

    let bomb: String = (1..10)
        .map(|n| format!("    k{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9)))
        .collect();
    let bomb = format!("steps:\n- id: a\n  type: emit\n  value:\n    k0: &a0 lol\n{bomb}");
    for (text, fault) in [
        (bomb, "too complex"),
        (
            format!("steps: [{{id: a, type: emit, value: {}", "[".repeat(5000)),
            "line 4",
        ),
        ("x".repeat(2 << 20), "limit of 1 mib"),
    ] {
        assert_has(
            workflows
                .validate(WorkflowSource::yaml(yaml("w", &text)))
                .await
                .unwrap_err()
                .to_string()
                .to_lowercase(),
            fault,
        );
    }
    let deep = (0..100).fold(json!(1), |inner, _| json!([inner]));
    assert_has(
        workflows.queue("writer", "1", deep).await.unwrap_err(),
        "nests deeper",
    );
    assert!(
        workflows.runs().list().await.unwrap().is_empty()
            && workflows.list().await.unwrap().len() == 1
    );
}

#[tokio::test]
async fn calls_go_sixteen_deep_and_no_further_and_files_may_not_call_in_a_circle() {
    let world = World::new();
    let workflows = world
        .open_with(json!({}))
        .discover()
        .await
        .unwrap()
        .workflows();
    workflows
        .register(Workflow::new("w", "1").step(WorkflowStep::emit("n", 0)))
        .await
        .unwrap();
    let calling = |depth: usize| {
        let call = WorkflowStep::workflow("call", "w", &(depth - 1).to_string(), json!({}));
        let nested = WorkflowStep::foreach(
            "each",
            json!([0]),
            vec![WorkflowStep::parallel("both", vec![vec![call]])],
        );
        Workflow::new("w", depth.to_string())
            .step(nested)
            .step(WorkflowStep::emit(
                "n",
                "${{ steps.each.output[0][0].n + 1 }}",
            ))
    };
    for depth in 2..=16 {
        workflows.register(calling(depth)).await.unwrap();
    }
    assert_eq!(
        workflows.run("w", "16", json!({})).await.unwrap().outputs,
        Some(json!({"n": 15}))
    );
    assert_has(
        workflows.register(calling(17)).await.unwrap_err(),
        "deeper than the limit of 16",
    );

    for (name, other) in [("a", "b"), ("b", "a")] {
        world.write(
            &format!("home/workflows/{name}.yml"),
            yaml(
                name,
                &format!("steps: [{{id: x, type: workflow, workflow: {other}, version: '1'}}]"),
            ),
        );
    }
    assert_has(
        workflows
            .validate(WorkflowSource::file(world.path("home/workflows/a.yml")))
            .await
            .unwrap_err(),
        "a cycle: a@1 > b@1 > a@1",
    );
}
