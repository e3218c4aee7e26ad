//! Rewrites a Swagger 2 document as OpenAPI 3, as far as an import reads it.
//!
//! The definitions stay where they are, so references to them still hold.

use serde_json::{Map, Value, json};

use crate::adapters::schema::resolved;

const MULTIPART: &str = "multipart/form-data";
const MAX_MEDIA_TYPES: usize = 16;

pub(super) fn upgrade(mut document: Value) -> Value {
    // References may point into the paths, so the document keeps them meanwhile.
    let mut paths = document["paths"].clone();
    for path_item in paths.as_object_mut().into_iter().flat_map(Map::values_mut) {
        let Some(path_item) = path_item.as_object_mut() else {
            continue;
        };
        let shared = path_item.remove("parameters").unwrap_or_default();
        for operation in path_item
            .values_mut()
            .filter(|operation| operation.is_object())
        {
            upgrade_operation(operation, &shared, &document);
        }
    }
    document["paths"] = paths;

    if let Some(host) = document["host"].as_str() {
        let has_only_http = document["schemes"] == json!(["http"]);
        let scheme = if has_only_http { "http" } else { "https" };
        let base_path = document["basePath"].as_str().unwrap_or_default();
        document["servers"] = json!([{"url": format!("{scheme}://{host}{base_path}")}]);
    }
    let mut schemes = document["securityDefinitions"].take();
    for scheme in schemes
        .as_object_mut()
        .into_iter()
        .flat_map(Map::values_mut)
    {
        if scheme["type"] == "basic" {
            scheme["scheme"] = "basic".into();
        }
    }
    document["components"] = json!({"securitySchemes": schemes});
    document
}

/// Moves the parameters that make up the body into `requestBody`, and gives the rest a schema.
fn upgrade_operation(operation: &mut Value, shared: &Value, document: &Value) {
    let own = operation["parameters"].take();
    let declared = [&own, shared]
        .into_iter()
        .filter_map(Value::as_array)
        .flatten();
    let mut parameters = Vec::new();
    let mut body = None;
    let mut form_fields = Vec::new();
    for parameter in declared.map(|parameter| resolved(parameter, document)) {
        match parameter["in"].as_str() {
            Some("body") => body = body.or(Some(parameter)),
            Some("formData") => form_fields.push(parameter),
            _ => parameters.push(upgrade_parameter(parameter)),
        }
    }
    let consumes = operation.get("consumes").unwrap_or(&document["consumes"]);
    let media_types: Vec<_> = consumes
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .take(MAX_MEDIA_TYPES)
        .collect();
    operation["requestBody"] = match body {
        Some(body) => whole_body(body, &media_types),
        None if form_fields.is_empty() => Value::Null,
        None => form_body(&form_fields, &media_types),
    };
    operation["parameters"] = parameters.into();
}

fn upgrade_parameter(parameter: &Value) -> Value {
    let style = match parameter["collectionFormat"].as_str() {
        _ if parameter["in"] != "query" => "simple",
        Some("ssv") => "spaceDelimited",
        Some("pipes") => "pipeDelimited",
        // OpenAPI 3 dropped this one. The name is that of the converters.
        Some("tsv") => "tabDelimited",
        _ => "form",
    };
    json!({
        "name": parameter["name"],
        "in": parameter["in"],
        "required": parameter["required"],
        "description": parameter["description"],
        "style": style,
        "explode": parameter["collectionFormat"] == "multi",
        "schema": schema_of(parameter),
    })
}

/// Returns the schema whose keywords a parameter has among its own fields.
fn schema_of(parameter: &Value) -> Value {
    if parameter["type"] == "file" {
        return json!({"type": "string", "format": "binary"});
    }
    parameter.clone()
}

fn whole_body(body: &Value, media_types: &[&str]) -> Value {
    let media_types = if media_types.is_empty() {
        &["application/json"]
    } else {
        media_types
    };
    let content: Map<_, _> = media_types
        .iter()
        .map(|kind| (kind.to_string(), json!({"schema": body["schema"]})))
        .collect();
    json!({"required": body["required"], "description": body["description"], "content": content})
}

fn form_body(fields: &[&Value], media_types: &[&str]) -> Value {
    let is_multipart =
        media_types == [MULTIPART] || fields.iter().any(|field| field["type"] == "file");
    let media_type = if is_multipart {
        MULTIPART
    } else {
        "application/x-www-form-urlencoded"
    };
    let properties: Map<_, _> = fields
        .iter()
        .filter_map(|field| Some((field["name"].as_str()?.into(), schema_of(field))))
        .collect();
    let required: Vec<_> = fields
        .iter()
        .filter(|field| field["required"] == true)
        .map(|field| &field["name"])
        .collect();
    let schema = json!({"type": "object", "properties": properties, "required": required});
    json!({"required": !required.is_empty(), "content": {media_type: {"schema": schema}}})
}
