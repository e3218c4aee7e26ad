//! Describes the table of routes as an OpenAPI document.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use super::routes::{KEY_HEADER, Route};
use crate::problem::Refusal;

pub struct Document {
    paths: Value,
    schemas: SchemaGenerator,
}

impl Default for Document {
    fn default() -> Self {
        let settings = SchemaSettings::draft2020_12()
            .with(|settings| settings.definitions_path = "/components/schemas".into());
        Self {
            paths: json!({}),
            schemas: settings.into_generator(),
        }
    }
}

impl Document {
    pub fn add<Input: JsonSchema, Output: JsonSchema>(&mut self, route: &Route) {
        let reply = json!({"application/json": {"schema": self.schemas.subschema_for::<Output>()}});
        if route.method.is_safe() {
            let input = Input::json_schema(&mut self.schemas);
            let fields = input
                .get("properties")
                .and_then(Value::as_object)
                .into_iter()
                .flatten();
            let parameters =
                fields.map(|(name, schema)| json!({"name": name, "in": "query", "schema": schema}));
            self.insert(route, parameters.collect(), reply);
        } else {
            let body = json!({"content": {"application/json": {"schema": self.schemas.subschema_for::<Input>()}}});
            let parameters = vec![header(KEY_HEADER, true), header("Origin", true)];
            self.insert(route, parameters, reply)["requestBody"] = body;
        }
    }

    pub fn add_stream(&mut self, route: &Route) {
        let reply = json!({"text/event-stream": {"schema": {"type": "string"}}});
        self.insert(route, vec![header("Last-Event-ID", false)], reply);
    }

    fn insert(&mut self, route: &Route, mut parameters: Vec<Value>, reply: Value) -> &mut Value {
        let names = route
            .path
            .split('/')
            .filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let id = json!({"type": "string", "format": "uuid"});
        parameters.extend(
            names.map(|name| json!({"name": name, "in": "path", "required": true, "schema": id})),
        );
        let refusal =
            json!({"application/json": {"schema": self.schemas.subschema_for::<Refusal>()}});

        let operation =
            &mut self.paths[format!("/api{}", route.path)][route.method.as_str().to_lowercase()];
        *operation = json!({
            "summary": route.summary,
            "parameters": parameters,
            "responses": {
                route.status.as_str(): {"description": "It succeeded.", "content": reply},
                "default": {"description": "It was refused.", "content": refusal},
            },
        });
        if let Some(permission) = route.permission {
            operation["x-roles"] = json!(permission.roles());
        }
        operation
    }

    pub fn to_json(&self) -> Value {
        json!({
            "openapi": "3.1.0",
            "info": {"title": "Colossus cloud", "version": env!("CARGO_PKG_VERSION")},
            "security": [{"session": []}],
            "paths": self.paths,
            "components": {
                "schemas": self.schemas.definitions(),
                "securitySchemes": {"session": {"type": "apiKey", "in": "cookie", "name": "__Host-colossus-session"}},
            },
        })
    }
}

fn header(name: &str, is_required: bool) -> Value {
    json!({"name": name, "in": "header", "required": is_required, "schema": {"type": "string"}})
}
