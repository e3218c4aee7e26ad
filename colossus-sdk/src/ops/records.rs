//! The operations that every kind of record has.

use colossus_core::contracts::{Result, SessionId, Work};

use crate::call::{Local, Target};

/// A kind of record that is listed and shown by a pair of operations.
pub(crate) trait Record: Work {
    /// Calls the operation that lists them.
    fn list(
        target: &Target,
        session: Option<SessionId>,
        limit: Option<usize>,
        before: Option<Self::Id>,
    ) -> impl Future<Output = Result<Vec<Self>>> + Send;

    /// Calls the operation that reads one.
    fn get(target: &Target, id: Self::Id) -> impl Future<Output = Result<Self>> + Send;

    /// The id by which a listing goes on after this one.
    fn page_id(&self) -> Self::Id;
}

/// Declares `PREFIX.list` and `PREFIX.show` for a kind of record, in a module named `listing`.
macro_rules! listing_operations {
    ($prefix:literal, $record:ty) => {
        pub(crate) mod listing {
            use colossus_core::contracts::{Result, SessionId, Work};

            use $crate::call::{Local, Target, operations};

            type Id = <$record as Work>::Id;

            operations!(
                /// Lists the caller's records of this kind, newest first.
                #[operation(concat!($prefix, ".list"), Owner, Read)]
                async fn list(
                    local: &Local,
                    /// Only those of this session, for the kinds that belong to one.
                    session_id: Option<SessionId>,
                    /// The most to return. The default is 100.
                    limit: Option<usize>,
                    /// The last id of the page before.
                    before: Option<Id>,
                ) -> Result<Vec<$record>> {
                    $crate::ops::records::list(local, session_id, limit, before).await
                }

                /// Reads one of the caller's records of this kind.
                #[operation(concat!($prefix, ".show"), Owner, Read)]
                async fn show(local: &Local, id: Id) -> Result<$record> {
                    local.agent.records().get(&id).await
                }
            );

            impl $crate::ops::records::Record for $record {
                async fn list(
                    target: &Target,
                    session: Option<SessionId>,
                    limit: Option<usize>,
                    before: Option<Id>,
                ) -> Result<Vec<Self>> {
                    list(target, session, limit, before).await
                }

                async fn get(target: &Target, id: Id) -> Result<Self> {
                    show(target, id).await
                }

                fn page_id(&self) -> Id {
                    self.id
                }
            }
        }
    };
}

pub(crate) use listing_operations;

/// Lists the caller's records of one kind. It fails if `session` is not the caller's.
pub(crate) async fn list<T: Work>(
    local: &Local,
    session: Option<SessionId>,
    limit: Option<usize>,
    before: Option<T::Id>,
) -> Result<Vec<T>> {
    let page = local.page(limit, before)?;
    if let Some(session) = session {
        local.agent.records().session(session).await?;
    }
    local
        .agent
        .records()
        .list(session.map(|id| id.to_string()), page)
        .await
}
