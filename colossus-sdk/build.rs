//! Compiles the worker's API and the connector's, with no `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    #[cfg(feature = "worker")]
    {
        let mut compiler = protox::Compiler::new(["proto"])?;
        compiler
            .include_source_info(true)
            .open_file("colossus/api/v1alpha1/colossus.proto")?;
        std::fs::write(
            std::path::Path::new(&std::env::var("OUT_DIR")?).join("descriptors.bin"),
            compiler.encode_file_descriptor_set(),
        )?;
        // The messages have the fields of the SDK's types, so serde converts between the two.
        tonic_prost_build::configure()
            .build_transport(false)
            .type_attribute(".", "#[derive(serde::Serialize, serde::Deserialize)]")
            .message_attribute(".", "#[serde(default)]")
            .enum_attribute(".", "#[serde(rename_all = \"snake_case\")]")
            .field_attribute(
                "EffectRequest.arguments",
                "#[serde(with = \"crate::grpc::convert::json_text\")]",
            )
            .compile_fds(compiler.file_descriptor_set())?;
    }
    #[cfg(feature = "cloud")]
    tonic_prost_build::configure()
        .build_transport(false)
        .build_server(false)
        .compile_fds(protox::compile(
            ["colossus/cloud/v1/connector.proto"],
            ["proto"],
        )?)?;
    Ok(())
}
