//! The key folder: the authority for agents, the server's certificate, and one secret key.

use std::io::{self, Write};
use std::path::Path;

use chrono::{DateTime, TimeDelta, Utc};
use rcgen::{
    BasicConstraints, CertificateParams, CertificateSigningRequestParams, DnType,
    ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, PublicKeyData,
};
use ring::aead::{self, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::rand::{SecureRandom, SystemRandom};
use ring::{digest, hmac};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::{Deserialize, Serialize};
use tonic::transport::{Certificate, Identity, ServerTlsConfig};
use uuid::Uuid;

use crate::problem::{Problem, Result};

const FILE: &str = "keys.json";
const TAG_BYTES: usize = 16;
const CERTIFICATE_LIFE: TimeDelta = TimeDelta::days(30);

/// All but the secret are PEM.
#[derive(Serialize, Deserialize)]
pub struct Keys {
    authority_certificate: String,
    authority_key: String,
    /// Connectors know it by its hash, so it works under any address.
    server_certificate: String,
    server_key: String,
    secret: String,
}

/// A key for which a connector asks a certificate, and of which it has proved that it holds it.
pub struct RequestedKey(rcgen::PublicKey);

pub struct Issued {
    pub pem: String,
    pub fingerprint: String,
    pub expires_at: DateTime<Utc>,
}

pub fn sha256_hex(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(digest::digest(&digest::SHA256, bytes.as_ref()))
}

/// Returns a text that nobody can guess.
pub fn random_token() -> Result<String> {
    Ok(hex::encode(random::<32>()?))
}

fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).map_err(unusable)?;
    Ok(bytes)
}

fn unusable(cause: impl std::fmt::Display) -> Problem {
    Problem::unavailable("the server's key", cause)
}

impl Keys {
    /// Returns `None` if the folder has none.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(FILE);
        let read = || Ok(serde_json::from_slice(&std::fs::read(&path)?)?);
        read().or_else(|cause: io::Error| match cause.kind() {
            io::ErrorKind::NotFound => Ok(None),
            _ => Err(Problem::setup(format!(
                "{} cannot be read: {cause}; restore it from a backup",
                path.display()
            ))),
        })
    }

    pub fn create(folder: &Path) -> Result<Self> {
        let keys = Self::generate(random_token()?).map_err(unusable)?;
        keys.write(folder).map_err(|cause| {
            let folder = folder.display();
            Problem::setup(format!(
                "{folder} cannot be written: {cause}; give --keys another folder"
            ))
        })?;
        Ok(keys)
    }

    fn generate(secret: String) -> Result<Self, rcgen::Error> {
        let authority_key = KeyPair::generate()?;
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority
            .distinguished_name
            .push(DnType::CommonName, "Colossus cloud agents");
        let server = rcgen::generate_simple_self_signed(["colossus-cloud".to_owned()])?;
        Ok(Self {
            authority_certificate: authority.self_signed(&authority_key)?.pem(),
            authority_key: authority_key.serialize_pem(),
            server_certificate: server.cert.pem(),
            server_key: server.signing_key.serialize_pem(),
            secret,
        })
    }

    /// Writes the file whole or not at all, for this user alone.
    fn write(&self, folder: &Path) -> io::Result<()> {
        std::fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&serde_json::to_vec_pretty(self)?)?;
        file.as_file().sync_all()?;
        file.persist_noclobber(folder.join(FILE))?;
        std::fs::File::open(folder)?.sync_all()
    }

    /// Tells these keys from any others, and reveals nothing of them.
    pub fn fingerprint(&self) -> String {
        let certificates = [&*self.authority_certificate, &self.server_certificate].concat();
        hex::encode(self.derive("fingerprint", certificates.as_bytes()))
    }

    pub fn connector_tls(&self) -> ServerTlsConfig {
        ServerTlsConfig::new()
            .identity(Identity::from_pem(
                &self.server_certificate,
                &self.server_key,
            ))
            .client_ca_root(Certificate::from_pem(&self.authority_certificate))
            // One that enrolls has no certificate yet. Every other call asks for it.
            .client_auth_optional(true)
            .timeout(std::time::Duration::from_secs(10))
    }

    /// Returns the line that a machine's owner pastes.
    pub fn invitation_text(&self, address: &str, id: Uuid) -> Result<String> {
        let certificate =
            CertificateDer::from_pem_slice(self.server_certificate.as_bytes()).map_err(unusable)?;
        let secret = self.sign("invitation", &id.simple().to_string());
        Ok(format!(
            "colossus-cloud://{address}/{}/{secret}",
            sha256_hex(certificate)
        ))
    }

    /// Returns the id of the invitation that has this secret, if these keys made it.
    pub fn invitation_id(&self, secret: &str) -> Option<Uuid> {
        self.signed_text("invitation", secret)?.parse().ok()
    }

    /// Adds a tag to a text, by which the server knows its own without asking the database.
    pub fn sign(&self, purpose: &str, text: &str) -> String {
        let tag = self.derive(purpose, text.as_bytes());
        format!("{text}{}", hex::encode(&tag.as_ref()[..TAG_BYTES]))
    }

    /// Returns the text, if these keys have signed it for this purpose.
    pub fn signed_text<'a>(&self, purpose: &str, signed: &'a str) -> Option<&'a str> {
        let text = signed.get(..signed.len().checked_sub(2 * TAG_BYTES)?)?;
        // Hashes are compared, so that the time which it takes says nothing of the tag.
        (sha256_hex(signed) == sha256_hex(self.sign(purpose, text))).then_some(text)
    }

    /// Issues an agent's certificate. Nothing but the key comes from its request.
    pub fn issue(&self, agent: Uuid, key: &RequestedKey) -> Result<Issued> {
        let now = Utc::now();
        let expires_at = now + CERTIFICATE_LIFE;
        let mut params = CertificateParams::default();
        params
            .distinguished_name
            .push(DnType::CommonName, agent.to_string());
        params.serial_number = Some(Uuid::now_v7().as_bytes().to_vec().into());
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        // Another replica's clock may be behind.
        params.not_before = std::time::SystemTime::from(now - TimeDelta::hours(1)).into();
        params.not_after = std::time::SystemTime::from(expires_at).into();

        let signer = KeyPair::from_pem(&self.authority_key).map_err(unusable)?;
        let issuer =
            Issuer::from_ca_cert_pem(&self.authority_certificate, signer).map_err(unusable)?;
        let certificate = params.signed_by(&key.0, &issuer).map_err(unusable)?;
        Ok(Issued {
            pem: certificate.pem(),
            fingerprint: sha256_hex(certificate.der()),
            expires_at,
        })
    }

    /// Encrypts something so that it opens only with the same `context`.
    pub fn seal(&self, context: &str, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        let nonce = random::<NONCE_LEN>()?;
        self.cipher()?
            .seal_in_place_append_tag(
                Nonce::assume_unique_for_key(nonce),
                Aad::from(context),
                &mut bytes,
            )
            .map_err(unusable)?;
        Ok([&nonce[..], &bytes].concat())
    }

    pub fn open(&self, context: &str, mut sealed: Vec<u8>) -> Option<Vec<u8>> {
        let (nonce, bytes) = sealed.split_at_mut_checked(NONCE_LEN)?;
        let nonce = Nonce::try_assume_unique_for_key(nonce).ok()?;
        let opened = self
            .cipher()
            .ok()?
            .open_in_place(nonce, Aad::from(context), bytes);
        Some(opened.ok()?.to_vec())
    }

    fn cipher(&self) -> Result<LessSafeKey> {
        let key = UnboundKey::new(
            &aead::CHACHA20_POLY1305,
            self.derive("encryption", b"").as_ref(),
        );
        Ok(LessSafeKey::new(key.map_err(unusable)?))
    }

    fn derive(&self, purpose: &str, subject: &[u8]) -> hmac::Tag {
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.secret.as_bytes());
        hmac::sign(&key, &[purpose.as_bytes(), b"\n", subject].concat())
    }
}

impl RequestedKey {
    pub fn parse(request_pem: &str) -> Result<Self> {
        let request = CertificateSigningRequestParams::from_pem(request_pem);
        let request = request.map_err(|cause| {
            Problem::invalid(format!("the certificate request is wrong: {cause}"))
        })?;
        Ok(Self(request.public_key))
    }

    pub fn hash(&self) -> String {
        sha256_hex(self.0.subject_public_key_info())
    }
}
