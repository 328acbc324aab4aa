//! Describes the service in Rust, so that the build needs no `protoc`.

use tonic_build::manual::{Builder, Method, MethodBuilder, Service};

fn method(name: &str) -> MethodBuilder {
    Method::builder()
        .name(name)
        .route_name(name[..1].to_uppercase() + &name[1..])
        .input_type("crate::Number")
        .output_type("crate::Number")
        .codec_path("tonic_prost::ProstCodec")
}

fn main() {
    let service: Service = Service::builder()
        .package("numbers")
        .name("Numbers")
        .method(method("stall").build())
        .method(method("count").server_streaming().build())
        .method(method("sum").client_streaming().build())
        .method(
            method("double")
                .client_streaming()
                .server_streaming()
                .build(),
        )
        .build();
    Builder::new().compile(&[service]);
}
