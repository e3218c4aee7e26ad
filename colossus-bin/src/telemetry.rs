//! Exports the library's spans by OTLP over HTTP, when the standard variables name a collector.

use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::terminal::note;

/// The exporter of spans. Dropping it sends those that are left.
pub struct Telemetry(SdkTracerProvider);

/// Reads an environment variable. An empty one counts as unset.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Reads one of the exporter's settings. The variable for traces beats the general one.
fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn is_service_named() -> bool {
    let attributes = variable("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
    let mut names = attributes
        .split(',')
        .filter_map(|attribute| attribute.split_once('='));
    variable("OTEL_SERVICE_NAME").is_some() || names.any(|(name, _)| name.trim() == "service.name")
}

/// Makes the exporter, which reads the other variables itself.
fn exporter() -> Result<SpanExporter, Box<dyn std::error::Error>> {
    let mut builder = SpanExporter::builder().with_http();
    if let Some(path) = setting("CERTIFICATE") {
        let pem = std::fs::read(&path).map_err(|cause| format!("cannot read {path}: {cause}"))?;
        let client = reqwest::blocking::Client::builder()
            .tls_certs_merge(reqwest::Certificate::from_pem_bundle(&pem)?);
        builder =
            builder.with_http_client(client.timeout(std::time::Duration::from_secs(10)).build()?);
    }
    Ok(builder.build()?)
}

impl Telemetry {
    /// Starts exporting, if a collector is named. Call it outside the runtime, since it blocks.
    pub fn start() -> Option<Self> {
        let is_off = variable("OTEL_SDK_DISABLED")
            .is_some_and(|value| value.eq_ignore_ascii_case("true"))
            || variable("OTEL_TRACES_EXPORTER").is_some_and(|value| value == "none");
        if is_off || setting("ENDPOINT").is_none() {
            return None;
        }
        if let Some(protocol) = setting("PROTOCOL").filter(|protocol| protocol != "http/protobuf") {
            note(&format!(
                "warning: no spans are exported, because the protocol is {protocol}; use \
                 http/protobuf"
            ));
            return None;
        }

        #[allow(deprecated, reason = "the SDK uses ring too")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let exporter = exporter()
            .inspect_err(|cause| note(&format!("warning: no spans are exported: {cause}")))
            .ok()?;
        let mut resource = Resource::builder();
        if !is_service_named() {
            resource = resource.with_service_name("colossus");
        }
        let resource = resource.build();
        let provider = SdkTracerProvider::builder()
            .with_batch_exporter(exporter)
            .with_resource(resource)
            .build();

        let layer = tracing_opentelemetry::layer()
            .with_location(false)
            .with_threads(false)
            .with_tracer(provider.tracer("colossus"));
        // Other crates' spans could hold content.
        let only_ours = Targets::new().with_target("colossus", LevelFilter::INFO);
        let _ = tracing_subscriber::registry()
            .with(layer.with_filter(only_ours))
            .try_init();
        Some(Self(provider))
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Err(cause) = self.0.force_flush().and(self.0.shutdown()) {
            note(&format!("warning: some spans were not exported: {cause}"));
        }
    }
}
