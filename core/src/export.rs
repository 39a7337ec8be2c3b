//! The plugin's side of the ABI: puts a [`Provider`] behind the table, linked or loaded.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use anyhow::{Context, Result, anyhow, bail};
use asr_abi::{BatchSinkRef, ProviderTableRef, Reply};
use serde_json::{from_slice, to_vec};

use crate::emitter::Identity;
use crate::protocol::{Discovered, Job};
use crate::{Emitter, Info, Input, Provider};

/// A provider that is built into the host, registered by [`link!`](crate::link).
pub struct Linked(pub fn() -> ProviderTableRef);

inventory::collect!(Linked);

/// The ABI table of a provider type, for [`testkit::check`](crate::testkit::check) or a registry.
#[macro_export]
macro_rules! table {
    ($provider:ty) => {{
        use $crate::__private::abi_stable::prefix_type::PrefixTypeTrait;
        use $crate::__private::abi_stable::std_types::{RSlice, RStr};
        use $crate::__private::asr_abi::{BatchSinkRef, ProviderTable, Reply};

        static SERVER: $crate::__private::Server<$provider> = $crate::__private::Server::new();
        extern "C" fn call(method: RStr<'_>, request: RSlice<'_, u8>, sink: BatchSinkRef<'_>) -> Reply {
            SERVER.call(method.as_str(), request.as_slice(), sink)
        }
        ProviderTable { call }.leak_into_prefix()
    }};
}

/// Builds a provider into the host whose source contains this line.
#[macro_export]
macro_rules! link {
    ($provider:ty) => {
        $crate::__private::inventory::submit!($crate::Linked(|| $crate::table!($provider)));
    };
}

/// Makes a `cdylib` crate a loadable plugin. A library exports one provider.
#[macro_export]
macro_rules! export {
    ($provider:ty) => {
        const _: () = {
            use $crate::__private::abi_stable::library::{CheckTypeLayout, LibHeader, RootModuleResult};
            use $crate::__private::asr_abi::ProviderTableRef;

            extern "C" fn load() -> RootModuleResult {
                $crate::__private::abi_stable::library::__call_root_module_loader(|| $crate::table!($provider))
            }

            #[unsafe(export_name = "asr_provider_v1")]
            static HEADER: LibHeader =
                // SAFETY: `load` returns a `ProviderTableRef`, the type named here.
                unsafe { LibHeader::from_constructor::<ProviderTableRef>(load, CheckTypeLayout::Yes) };
        };
    };
}

type Plans<P> = Arc<[<P as Provider>::Plan]>;

/// Answers calls for one provider, and holds its plans between them.
#[doc(hidden)]
pub struct Server<P: Provider> {
    provider: OnceLock<(P, Identity)>,
    /// Indexed by handle.
    discoveries: RwLock<Vec<Option<Plans<P>>>>,
}

impl<P: Provider> Server<P> {
    #[allow(clippy::new_without_default, reason = "only ever a static")]
    pub const fn new() -> Self {
        Self { provider: OnceLock::new(), discoveries: RwLock::new(Vec::new()) }
    }

    /// Never unwinds: a panic that left an `extern "C"` function would abort the host.
    pub fn call(&self, method: &str, request: &[u8], sink: BatchSinkRef<'_>) -> Reply {
        let reply = catch_unwind(AssertUnwindSafe(|| self.dispatch(method, request, sink))).unwrap_or_else(|panic| {
            let message = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
            Err(anyhow!("it panicked: {}", message.unwrap_or("no message")))
        });
        reply.map(Into::into).map_err(|error| format!("{error:#}").into()).into()
    }

    fn dispatch(&self, method: &str, request: &[u8], mut sink: BatchSinkRef<'_>) -> Result<Vec<u8>> {
        let (provider, identity) = self.provider.get_or_init(|| {
            let provider = P::default();
            let identity = Identity::new(Info { typed_writers: true, ..provider.info() });
            (provider, identity)
        });
        let discoveries = || self.discoveries.write().unwrap_or_else(PoisonError::into_inner);
        Ok(match method {
            "info" => to_vec(&identity.info)?,
            "recognizes" => to_vec(&provider.recognizes(&from_slice::<Input>(request)?.path))?,
            "discover" => {
                let found = provider.discover(&from_slice(request)?)?;
                let (sessions, plans): (_, Vec<_>) =
                    found.sessions.into_iter().map(|one| (one.listing, one.plan)).unzip();
                let mut discoveries = discoveries();
                discoveries.push(Some(plans.into()));
                to_vec(&Discovered { handle: discoveries.len() as u64 - 1, sessions, notices: found.notices })?
            }
            "convert" => {
                let job: Job = from_slice(request)?;
                let plans = discoveries().get(job.handle as usize).cloned().flatten().context("unknown handle")?;
                let mut accept = |records: &[u8], ends: &[u64]| sink.accept(records.into(), ends.into());
                let mut out = Emitter::new(identity, &job, &mut accept);
                let outcome = provider.convert(plans.get(job.index).context("unknown session index")?, &mut out);
                let mut reply = Vec::with_capacity(2048);
                serde_json::to_writer(&mut reply, &out.finish(outcome)?)?;
                reply
            }
            "release" => {
                let handle: usize = from_slice(request)?;
                let _plans = discoveries().get_mut(handle).map(Option::take);
                to_vec(&())?
            }
            _ => bail!("unknown method `{method}`"),
        })
    }
}
