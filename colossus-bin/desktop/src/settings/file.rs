//! Reads and replaces the settings' file, and keeps one that cannot be read.

use serde::Serialize;
use serde_json::{Map, Value};

use super::Settings;
use crate::home::{Home, random_id, unwritable};
use crate::problem::{Problem, Result};

const NAME: &str = "settings.json";
const VERSION: u64 = 7;

pub struct SettingsFile {
    home: Home,
    pub settings: Settings,
    /// Why the file cannot be read. Nothing is written over it until it has been set aside.
    pub damage: Option<Problem>,
}

#[derive(Serialize)]
struct Envelope<'a> {
    version: u64,
    #[serde(flatten)]
    settings: &'a Settings,
}

impl SettingsFile {
    pub fn load(home: Home) -> Self {
        let read = read(&home).map_err(|cause| {
            let cause = format!("{} cannot be read: {cause}", home.own.join(NAME).display());
            Problem::new("settings", cause, "mend it, or start with new settings")
        });
        Self {
            damage: read.as_ref().err().cloned(),
            settings: read.unwrap_or_default(),
            home,
        }
    }

    /// Makes a change, unless it cannot be stored.
    pub fn change(&mut self, change: impl FnOnce(&mut Settings)) -> Result<()> {
        if let Some(damage) = &self.damage {
            return Err(damage.clone());
        }
        let mut settings = self.settings.clone();
        change(&mut settings);
        self.home.write(
            NAME,
            &Envelope {
                version: VERSION,
                settings: &settings,
            },
        )?;
        self.settings = settings;
        Ok(())
    }

    /// Gives a file that cannot be read another name, so that new settings can be stored.
    pub fn set_aside(&mut self) -> Result<()> {
        if self.damage.is_some() {
            let kept = self
                .home
                .own
                .join(format!("settings.{}.json", &random_id()?[..8]));
            let renamed = std::fs::rename(self.home.own.join(NAME), &kept);
            renamed.map_err(|cause| unwritable(&kept, &cause))?;
            self.damage = None;
        }
        Ok(())
    }
}

fn read(home: &Home) -> Result<Settings, Box<dyn std::error::Error>> {
    let Some(bytes) = home.read(NAME)? else {
        return Ok(Settings::default());
    };
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let mut fields: Map<String, Value> = serde_json::from_slice(json)?;
    match fields
        .remove("version")
        .and_then(|version| version.as_u64())
    {
        Some(VERSION) => Ok(serde_json::from_value(fields.into())?),
        Some(newer) if newer > VERSION => {
            Err(format!("a newer Desktop wrote it, in version {newer}").into())
        }
        _ => Err(format!("its version is not {VERSION}").into()),
    }
}
