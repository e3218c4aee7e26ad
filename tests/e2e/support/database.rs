//! Debian's PostgreSQL, on a port and in a folder of its own.

use std::net::TcpListener;
use std::process::Command;

use super::World;
use super::services::Service;

/// A PostgreSQL server, which stops when this is dropped.
pub struct Database {
    pub folder: tempfile::TempDir,
    pub port: u16,
}

impl Database {
    /// Starts a server with a certificate for localhost, from the authority in `ca.pem`.
    pub fn start() -> Self {
        let database = Self {
            folder: tempfile::tempdir().unwrap(),
            port: TcpListener::bind("127.0.0.1:0")
                .unwrap()
                .local_addr()
                .unwrap()
                .port(),
        };
        let mut authority = rcgen::CertificateParams::default();
        authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        let authority =
            rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap())
                .unwrap();
        let key = rcgen::KeyPair::generate().unwrap();
        let certificate = rcgen::CertificateParams::new(["localhost".into()])
            .unwrap()
            .signed_by(&key, &authority)
            .unwrap();
        for (name, pem) in [
            ("ca.pem", authority.pem()),
            ("server.crt", certificate.pem()),
            ("server.key", key.serialize_pem()),
        ] {
            std::fs::write(database.folder.path().join(name), pem).unwrap();
        }
        assert!(
            Command::new("chown")
                .args(["-R", "postgres"])
                .arg(database.folder.path())
                .status()
                .unwrap()
                .success()
        );
        database.sh(&format!(
            "initdb -N -A trust data; chmod 600 server.key; mv server.* data; \
             printf \"ssl=on\\nport={}\\nunix_socket_directories=''\\n\" >>data/postgresql.conf; \
             pg_ctl -D data -l log start",
            database.port
        ));
        database
    }

    /// Returns the URL with which to connect to the server.
    pub fn url(&self) -> String {
        format!("postgres://postgres@localhost:{}/postgres", self.port)
    }

    /// Starts pgbouncer in front of the server, with the databases `session` and `transaction` in
    /// those modes. It gives each transaction the next connection in turn.
    pub fn pooler(&self, world: &World) -> Service {
        let server = format!(
            "host=127.0.0.1 port={} dbname=postgres user=postgres",
            self.port
        );
        let settings = format!(
            "[databases]\nsession = {server} pool_mode=session\n\
             transaction = {server} pool_mode=transaction\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = $PORT\nauth_type = any\nunix_socket_dir =\nserver_round_robin = 1\n"
        );
        let file = self.folder.path().join("pgbouncer.ini");
        Service::start(
            world,
            &format!(
                "echo \"{settings}\" >{0}; exec /usr/sbin/pgbouncer -u postgres {0}",
                file.display()
            ),
        )
    }

    /// Runs a shell line as the server's user, with PostgreSQL's programs on the `PATH`.
    pub fn sh(&self, line: &str) -> String {
        let line = format!(
            "PATH=$(echo /usr/lib/postgresql/*/bin):$PATH; export PGHOST=localhost PGPORT={}; \
             {line}",
            self.port
        );
        let output = Command::new("runuser")
            .args(["-u", "postgres", "--", "sh", "-ec", &line])
            .current_dir(self.folder.path())
            .output()
            .unwrap();
        assert!(
            output.status.success() || std::thread::panicking(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    /// Returns the settings that select PostgreSQL and trust this server's certificate.
    pub fn document(&self, lease_ms: u64) -> serde_json::Value {
        serde_json::json!({
            "storage": {"adapter": "postgres", "postgres": {"leaseMs": lease_ms}},
            "network": {"caBundlePath": self.folder.path().join("ca.pem")},
        })
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.sh("pg_ctl -D data -m immediate stop");
    }
}
