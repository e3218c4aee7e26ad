//! What the person has typed and not sent.

use std::collections::BTreeMap;

use crate::home::Home;
use crate::problem::Result;

const NAME: &str = "drafts.json";

/// A draft for each thread, and for each Workspace's new one.
pub struct Drafts {
    home: Home,
    texts: BTreeMap<String, String>,
}

impl Drafts {
    pub fn load(home: Home) -> Self {
        let read = home.read(NAME).ok().and_then(|bytes| match bytes {
            Some(bytes) => serde_json::from_slice(&bytes).ok(),
            None => Some(BTreeMap::new()),
        });
        let texts = read.unwrap_or_else(|| {
            // A person can still find their words in it.
            let _ = std::fs::rename(home.own.join(NAME), home.own.join("drafts.damaged.json"));
            BTreeMap::new()
        });
        Self { home, texts }
    }

    pub fn get(&self, workspace: &str, session: Option<&str>) -> String {
        self.texts
            .get(&key(workspace, session))
            .cloned()
            .unwrap_or_default()
    }

    pub fn set(&mut self, workspace: &str, session: Option<&str>, text: String) -> Result<()> {
        let mut texts = self.texts.clone();
        texts.insert(key(workspace, session), text);
        texts.retain(|_, text| !text.is_empty());
        if texts != self.texts {
            self.home.write(NAME, &texts)?;
            self.texts = texts;
        }
        Ok(())
    }
}

fn key(workspace: &str, session: Option<&str>) -> String {
    format!("{workspace}/{}", session.unwrap_or("new"))
}
