//! `colossus plugins`: installs, enables and publishes Agent Plugins.

use std::path::PathBuf;

use colossus_sdk::operations::replies::Uninstalled;
use colossus_sdk::{PluginInfo, PluginSource, Result};

use crate::args::Global;
use crate::output::{Exit, Output, fields, or_blank, shorten};
use crate::terminal::note;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check a plugin, and show what it holds; exits 1 if any part would be skipped
    Validate(Source),
    /// Copy a plugin into the home, disabled; nothing of it runs
    Install(Source),
    /// List the installed plugins
    List,
    /// Show what one holds
    Show { name: String },
    /// Offer its skills and servers to models
    Enable { name: String },
    /// Stop offering them
    Disable { name: String },
    /// Remove one, with its data
    Uninstall { name: String },
    /// Write a plugin as a .tar.gz archive
    Package {
        #[command(flatten)]
        source: Source,
        archive: PathBuf,
        /// Sign it with the 32-byte key behind this reference, such as env:PLUGIN_KEY
        #[arg(long, value_name = "REFERENCE")]
        signing_key: Option<String>,
    },
    /// Upload a plugin to oci://HOST/REPOSITORY:TAG
    Push {
        #[command(flatten)]
        source: Source,
        reference: String,
    },
    /// Download a plugin from a registry to an archive, without installing it
    Pull {
        #[command(flatten)]
        source: Source,
        archive: PathBuf,
    },
}

/// The options that say where a plugin is.
#[derive(clap::Args)]
pub struct Source {
    /// A folder, a .tar.gz archive, or oci://HOST/REPOSITORY:TAG
    source: String,
    /// Refuse a plugin with any other digest
    #[arg(long, value_name = "sha256:HEX")]
    digest: Option<String>,
    /// For the registry: a reference to USER:PASSWORD, such as env:REGISTRY_LOGIN
    #[arg(long, value_name = "REFERENCE")]
    credential: Option<String>,
}

impl From<Source> for PluginSource {
    fn from(options: Source) -> Self {
        let mut source = Self::new(options.source);
        if let Some(digest) = options.digest {
            source = source.digest(digest);
        }
        if let Some(reference) = options.credential {
            source = source.credential(reference);
        }
        source
    }
}

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    let plugins = match command {
        Command::List | Command::Show { .. } => global.open_settings().await?.plugins(),
        _ => global.open_for_admin().await?.plugins(),
    };
    let show = |plugin: &PluginInfo| output.show(plugin, describe_plugin);
    match command {
        Command::Validate(source) => {
            let plugin = plugins.validate(source.into()).await?;
            Ok(show(&plugin)?.or_failed_unless(plugin.warnings.is_empty()))
        }
        Command::Install(source) => {
            let plugin = plugins.install(source.into()).await?;
            if !plugin.enabled {
                let name = &plugin.id;
                note(&format!(
                    "note: it is disabled until `colossus plugins enable {name}`"
                ));
            }
            show(&plugin)
        }
        Command::List => {
            let headings = ["plugin", "version", "enabled", "description"];
            output.table(&plugins.list().await?, headings, plugin_row)
        }
        Command::Show { name } => show(&plugins.get(&name).await?),
        Command::Enable { name } => show(&plugins.enable(&name).await?),
        Command::Disable { name } => show(&plugins.disable(&name).await?),
        Command::Uninstall { name } => {
            plugins.uninstall(&name).await?;
            output.show(&Uninstalled::new(&name), |_| format!("uninstalled {name}"))
        }
        Command::Package {
            source,
            archive,
            signing_key,
        } => {
            let key = signing_key.as_deref();
            show(&plugins.package(source.into(), archive, key).await?)
        }
        Command::Push { source, reference } => {
            show(&plugins.push(source.into(), &reference).await?)
        }
        Command::Pull { source, archive } => {
            show(&plugins.package(source.into(), archive, None).await?)
        }
    }
}

fn plugin_row(plugin: &PluginInfo) -> [String; 4] {
    [
        plugin.id.clone(),
        shorten(&or_blank(plugin.version.as_ref()), 20),
        plugin.enabled.to_string(),
        shorten(&or_blank(plugin.description.as_ref()), 70),
    ]
}

fn describe_plugin(plugin: &PluginInfo) -> String {
    let version = shorten(&or_blank(plugin.version.as_ref()), 40);
    let mut text = fields([
        ("plugin", format!("{} {version}", plugin.id)),
        (
            "about",
            shorten(&or_blank(plugin.description.as_ref()), 300),
        ),
        ("digest", plugin.digest.clone()),
        ("signed by", or_blank(plugin.signed_by.as_ref())),
        ("enabled", plugin.enabled.to_string()),
    ]);

    // Each part is kept to one line, so that a plugin's own text cannot pass for another part.
    let mut add_line = |line: String| text += &(shorten(&line, 8000) + "\n");
    for skill in &plugin.skills {
        let description = shorten(&skill.description, 100);
        add_line(format!("skill {}: {description}", skill.name));
    }
    for command in &plugin.commands {
        add_line(format!(
            "command {}: {}",
            command.name,
            shorten(&command.description, 100)
        ));
    }
    for agent in &plugin.agents {
        add_line(format!("agent {agent}"));
    }
    for hook in &plugin.hooks {
        add_line(format!("hook {hook}"));
    }
    for (name, endpoint) in &plugin.servers {
        add_line(format!("server {name}: {endpoint}"));
    }
    for warning in &plugin.warnings {
        add_line(format!("warning: {warning}"));
    }
    text
}
