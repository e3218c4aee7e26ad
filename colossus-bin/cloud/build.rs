//! Compiles the connectors' protocol, with no `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = "../../colossus-sdk/proto";
    println!("cargo::rerun-if-changed={folder}/colossus/cloud");
    println!("cargo::rerun-if-changed=migrations");
    let files = protox::compile(["colossus/cloud/v1/connector.proto"], [folder])?;
    tonic_prost_build::configure()
        .build_client(false)
        .compile_fds(files)?;
    Ok(())
}
