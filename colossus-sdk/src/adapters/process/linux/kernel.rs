//! Chooses how the `native` back end confines a command, by what this kernel turns out to allow.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::sync::OnceLock;

use colossus_core::contracts::{Error, ErrorKind, Result};
use tempfile::{NamedTempFile, TempPath};
use tokio::runtime::Handle;

use super::broker::{self, Broker, Rules, Sockets};
use super::confine;
use super::launch::{Launch, Launched};
use super::proxy::{Proxy, ProxyListener};
use super::supervise::Wrapper;
use crate::adapters::process::bounds::Bounds;
use crate::adapters::process::job::{Job, cannot_start};
use crate::adapters::process::layout::Layout;
use crate::adapters::process::shared_network::Namespaces;
use crate::sys::notify;
use crate::sys::spawn::landlock_version;

const APPARMOR_RESTRICTION: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
/// The first version of Landlock that keeps files from being truncated.
const LANDLOCK_WITH_TRUNCATION: i32 = 3;
/// The first version of Landlock that keeps a command from connecting to socket files.
const LANDLOCK_WITH_SOCKETS: i32 = 9;

/// What has been learned about the kernel by starting commands.
#[derive(Default)]
pub(super) struct Kernel {
    /// Why namespaces cannot be used, once a start has failed for that reason.
    namespace_refusal: OnceLock<String>,
}

/// A command that waits for its permit, and what must last for as long as it runs.
pub(super) struct Started {
    pub wrapper: Wrapper,
    pub proxy_listeners: Vec<ProxyListener>,
    pub broker: Option<Broker>,
    /// The link by which the command knows its temporary folder.
    pub temporary_link: Option<TempPath>,
}

impl Started {
    /// A command that needs nothing beside its wrapper.
    pub fn new(wrapper: Wrapper) -> Self {
        Self {
            wrapper,
            proxy_listeners: Vec::new(),
            broker: None,
            temporary_link: None,
        }
    }
}

impl Kernel {
    /// Starts a confined command, with namespaces if the kernel allows them. `proxy_ports` are the
    /// loopback ports on which the command is to find the proxy.
    ///
    /// Fails, with a remedy, if the command cannot be confined in either way.
    pub fn start(
        &self,
        bounds: &Bounds,
        layout: &Layout,
        job: &Job,
        proxy_ports: &[u16],
        runtime: &Handle,
    ) -> Result<Started> {
        if self.namespace_refusal.get().is_none() {
            match start_with_namespaces(bounds, layout, job, proxy_ports, runtime) {
                Ok(started) => return Ok(started),
                Err(failure) => self.record_refusal(failure).map_err(cannot_start)?,
            }
        }
        self.start_with_broker(bounds, layout, job, proxy_ports)
    }

    /// How to get user namespaces, if they were refused.
    pub fn remedy(&self) -> Option<String> {
        let refusal = self.namespace_refusal.get()?;
        let restriction = std::fs::read_to_string(APPARMOR_RESTRICTION).unwrap_or_default();
        let restricted_program = match restriction.trim() {
            "1" => std::env::current_exe().ok(),
            _ => None,
        };
        Some(remedy(refusal, restricted_program.as_deref()))
    }

    /// Whether a command could connect to any socket file that it sees.
    pub fn leaves_sockets_open(&self) -> bool {
        self.namespace_refusal.get().is_none() && landlock_version() < LANDLOCK_WITH_SOCKETS
    }

    /// Remembers that namespaces are refused, if that is why a start failed. Otherwise it fails.
    ///
    /// Only a kernel that refuses the bare minimum counts, so nothing in a workspace can switch
    /// its commands to the broker.
    fn record_refusal(&self, failure: io::Error) -> io::Result<()> {
        let Err(refusal) = confine::try_namespaces() else {
            return Err(failure);
        };
        let is_passing = matches!(
            refusal.kind(),
            io::ErrorKind::WouldBlock | io::ErrorKind::OutOfMemory
        );
        if is_passing {
            return Err(refusal);
        }
        self.namespace_refusal.get_or_init(|| refusal.to_string());
        Ok(())
    }

    fn start_with_broker(
        &self,
        bounds: &Bounds,
        layout: &Layout,
        job: &Job,
        proxy_ports: &[u16],
    ) -> Result<Started> {
        if landlock_version() < LANDLOCK_WITH_TRUNCATION {
            return Err(self.cannot_confine("Landlock is switched off or older than Linux 6.2's"));
        }
        if !notify::is_available() {
            return Err(self.cannot_confine("seccomp cannot hand calls to a listener"));
        }
        let rules = Rules::new(layout).map_err(cannot_start)?;

        let mut proxy_listeners = Vec::new();
        let mut forwarded_ports = HashMap::new();
        for &port in proxy_ports {
            let socket = listen_on_loopback().map_err(cannot_start)?;
            forwarded_ports.insert(port, socket.local_addr().map_err(cannot_start)?.port());
            proxy_listeners.push(ProxyListener { port, socket });
        }

        let temporary_link = short_link_to(&layout.scratch.temporary);
        let temporary = temporary_link
            .as_deref()
            .unwrap_or(&layout.scratch.temporary);
        let launch = confine::without_namespaces(bounds, layout, job, temporary, proxy_ports);
        let Launched {
            wrapper,
            mut descriptors,
        } = match launch.and_then(Launch::start) {
            Err(cause) if cause.kind() == io::ErrorKind::ResourceBusy => {
                return Err(self.cannot_confine("the container has taken seccomp's one listener"));
            }
            launched => launched.map_err(cannot_start)?,
        };

        let Some(listener) = descriptors.pop() else {
            return Err(cannot_start(io::ErrorKind::InvalidData.into()));
        };
        if !broker::can_inspect(wrapper.pid()) {
            return Err(self.cannot_confine(
                "a command's memory cannot be read, as when kernel.yama.ptrace_scope is over 1",
            ));
        }
        let peers = job
            .network
            .as_ref()
            .map(|network| network.listeners.clone());
        let broker = Broker::start(
            listener,
            wrapper.pid(),
            rules,
            Sockets::new(forwarded_ports, peers),
        );
        Ok(Started {
            broker: Some(broker.map_err(cannot_start)?),
            wrapper,
            proxy_listeners,
            temporary_link,
        })
    }

    fn cannot_confine(&self, cause: &str) -> Error {
        let message = format!(
            "the native sandbox cannot confine a command here: user namespaces are refused, and \
             {cause}"
        );
        let get_namespaces = self.remedy().unwrap_or_default();
        Error::new(ErrorKind::Denied, message).with_remedy(format!(
            "set sandbox.backend to external if this container is confinement enough, or \
             {get_namespaces}"
        ))
    }
}

fn start_with_namespaces(
    bounds: &Bounds,
    layout: &Layout,
    job: &Job,
    proxy_ports: &[u16],
    runtime: &Handle,
) -> io::Result<Started> {
    let shared = match &job.network {
        Some(network) => Some(network.namespaces(|| new_network(bounds, proxy_ports, runtime))?),
        None => None,
    };
    let launched = confine::with_namespaces(bounds, layout, job, proxy_ports, shared)?.start()?;
    Ok(Started {
        proxy_listeners: ProxyListener::all(proxy_ports, launched.descriptors),
        ..Started::new(launched.wrapper)
    })
}

/// Makes a network that several commands can join, and starts its proxy.
fn new_network(bounds: &Bounds, proxy_ports: &[u16], runtime: &Handle) -> io::Result<Namespaces> {
    let mut descriptors = confine::new_network(proxy_ports)?.into_iter();
    let user = descriptors.next().ok_or(io::ErrorKind::InvalidData)?.into();
    let network = descriptors.next().ok_or(io::ErrorKind::InvalidData)?.into();
    let proxy = Proxy::serve(
        ProxyListener::all(proxy_ports, descriptors),
        &bounds.destinations,
        runtime,
    );
    Ok(Namespaces {
        user,
        network,
        take_refusals: Box::new(move || proxy.take_refusals()),
    })
}

fn listen_on_loopback() -> io::Result<TcpListener> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// Makes a link with a short path to a folder, if it can. Programs put sockets in `TMPDIR`, and a
/// socket's path may have only 107 bytes.
fn short_link_to(folder: &Path) -> Option<TempPath> {
    tempfile::Builder::new()
        .prefix("colossus-")
        .make(|link| std::os::unix::fs::symlink(folder, link))
        .map(NamedTempFile::into_temp_path)
        .ok()
}

/// Says how to allow namespaces. `restricted_program` is this program's path, where AppArmor keeps
/// namespaces from programs that have no profile.
fn remedy(refusal: &str, restricted_program: Option<&Path>) -> String {
    let Some(program) = restricted_program else {
        return format!(
            "allow unprivileged user namespaces, which were refused ({refusal}), or use the oci \
             back end"
        );
    };
    format!(
        "have AppArmor allow this program user namespaces: save this profile as \
         /etc/apparmor.d/colossus, and run `sudo apparmor_parser -r /etc/apparmor.d/colossus`\n\
         abi <abi/4.0>,\n\
         include <tunables/global>\n\
         profile colossus \"{}\" flags=(unconfined) {{\n  userns,\n}}",
        program.display()
    )
}

#[cfg(test)]
mod tests {
    use super::remedy;

    #[test]
    fn the_remedy_is_a_profile_only_where_apparmor_is_the_cause() {
        let profile = remedy("not permitted", Some("/opt/my tools/colossus".as_ref()));
        assert!(profile.contains("AppArmor"), "{profile}");
        assert!(profile.ends_with(
            "profile colossus \"/opt/my tools/colossus\" flags=(unconfined) {\n  userns,\n}"
        ));
        assert!(!remedy("not permitted", None).contains("AppArmor"));
    }
}
