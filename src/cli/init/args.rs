//! The options of `init`.

use std::path::PathBuf;

use jiff::tz::TimeZone;
use url::Host;

use super::server;
use crate::cli::files;

#[derive(clap::Args)]
pub struct Args {
    /// The folder to write into; nothing that is already there is replaced
    pub(super) dir: PathBuf,
    #[command(flatten)]
    pub(super) server: server::Options,
    /// The plant's time zone [default: this computer's]
    #[arg(long = "timezone", value_name = "ZONE", value_parser = files::zone)]
    pub(super) zone: Option<TimeZone>,
    /// The site's name, as it appears in the relay's URLs
    #[arg(long, value_name = "NAME", default_value = "plant-a", value_parser = server::name)]
    pub(super) site: String,
    /// Where the appliance keeps its history [default: DIR/data, or /var/lib/tagbridge if DIR is below /etc]
    #[arg(long, value_name = "FOLDER")]
    data_dir: Option<String>,
    /// The name or address by which the site and the relay reach the broker [default: 127.0.0.1]
    #[arg(long, value_name = "HOST", value_parser = host)]
    pub(super) broker_host: Option<Host>,
    /// The broker's port for MQTT over TLS
    #[arg(long, value_name = "PORT", default_value_t = 8883, value_parser = clap::value_parser!(u16).range(1..))]
    pub(super) broker_port: u16,
    /// The relay's port for the gateway
    #[arg(long, value_name = "PORT", default_value_t = 8080, value_parser = clap::value_parser!(u16).range(1..))]
    pub(super) relay_port: u16,
}

impl Args {
    /// Whether the configuration gets a `[link]`. With `--url` the site must work at once, so it gets one only if a
    /// broker is named.
    pub(super) fn has_link(&self) -> bool {
        self.server.url.is_none() || self.broker_host.is_some()
    }

    /// Returns the value of `data_dir` for a configuration in the folder `dir`.
    pub(super) fn data_dir(&self, dir: &str) -> std::io::Result<String> {
        Ok(match &self.data_dir {
            Some(given) => std::path::absolute(given)?.display().to_string(),
            // The packaged service cannot write below /etc.
            None if dir.starts_with("/etc/") => "/var/lib/tagbridge".to_owned(),
            None => "data".to_owned(),
        })
    }
}

fn host(text: &str) -> Result<Host, &'static str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
    match text.parse().map(Host::Ipv6).or_else(|_| Host::parse(text)) {
        Ok(Host::Domain(name)) if !name.chars().all(is_plain) => None,
        host => host.ok(),
    }
    .ok_or("give a host name or an IP address, with no scheme or port")
}
