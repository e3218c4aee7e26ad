//! The macro that turns plain functions into operations.

/// Declares the operations of one module. Each is an async function whose first parameter is a
/// [`Local`](super::Local), and whose other parameters are the fields of its JSON request.
///
/// Its `#[operation]` attribute gives its name, its [`Access`](super::row::Access), its
/// [`Effect`](super::row::Effect) and, if it has events, the word `Stream`. A `#[serde]`
/// attribute after that applies to the request.
///
/// For each function, the macro makes:
/// - A function of the same name for the handles, which takes a [`Target`](super::Target). For
///   an open workspace it calls the body and serialises nothing. For a worker it sends the request.
/// - An entry in the module's `ROWS`, by which a server finds the body and describes it.
macro_rules! operations {
    ($(
        $(#[doc = $doc:literal])+
        #[operation($name:expr, $access:ident, $effect:ident $(, $stream:ident)?)]
        $(#[serde($($request_option:tt)+)])?
        async fn $function:ident(
            $local:ident: &Local
            $(, $(#[$field_attribute:meta])* $field:ident: $type:ty)* $(,)?
        ) -> Result<$reply:ty> $body:block
    )+) => {
        /// Holds the bodies, whose names the functions for the handles have too.
        struct Bodies;

        impl Bodies {$(
            async fn $function($local: &Local $(, $field: $type)*) -> Result<$reply> $body
        )+}

        $(
            $(#[doc = $doc])+
            #[allow(dead_code, reason = "the handles do not use every operation")]
            pub(crate) async fn $function(
                target: &$crate::call::Target $(, $field: $type)*
            ) -> Result<$reply> {
                match target {
                    $crate::call::Target::Local(local) => {
                        // Unboxed, the body would count against the recursion limit of an app's crate.
                        Box::pin(Bodies::$function(local $(, $field)*)).await
                    }
                    #[cfg(feature = "worker")]
                    $crate::call::Target::Remote(remote) => {
                        #[derive(serde::Serialize)]
                        $(#[serde($($request_option)+)])?
                        struct Request {
                            $($(#[$field_attribute])* $field: $type,)*
                        }
                        let request = $crate::call::messages::to_value(Request { $($field),* })?;
                        let effect = $crate::call::row::Effect::$effect;
                        let reply = remote.call($name, effect, request).await?;
                        $crate::call::messages::from_value(reply)
                    }
                }
            }
        )+

        /// This module's part of the table.
        #[cfg(feature = "operations")]
        pub(crate) const ROWS: &[$crate::call::row::Row] = &[$({
            #[derive(serde::Deserialize, schemars::JsonSchema)]
            #[serde(deny_unknown_fields $(, $($request_option)+)?)]
            struct Request {
                $($(#[$field_attribute])* $field: $type,)*
            }
            $crate::call::row::Row {
                name: $name,
                doc_lines: &[$($doc),+],
                access: $crate::call::row::Access::$access,
                effect: $crate::call::row::Effect::$effect,
                is_stream: !stringify!($($stream)?).is_empty(),
                request_schema: $crate::call::row::request_schema::<Request>,
                reply_schema: $crate::call::row::reply_schema::<$reply>,
                prepare: |local, request| {
                    let Request { $($field),* } = $crate::call::row::parse_request(request)?;
                    Ok(Box::pin(async move {
                        let reply = Bodies::$function(&local $(, $field)*).await?;
                        $crate::call::messages::to_value(reply)
                    }))
                },
            }
        }),+];
    };
}

pub(crate) use operations;
