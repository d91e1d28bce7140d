//! What is in each of a first site's files.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::tz::TimeZone;
use tagbridge_gateway::link::Key;
use tagbridge_gateway::tls::Authority;

use super::args::Args;
use super::writing::{File, ReadableBy};

const STARTER_SERVER: &str = r#"[servers.line2]
url = "opc.tcp://127.0.0.1:4840"
# username = "bridge"
# password_file = "secrets/line2.password"
"#;

/// Replaces each `@NAME@` with its value. It makes one pass, so that a value which looks like a placeholder stays as it
/// is.
fn fill_template(template: &str, values: &[(&str, &str)]) -> String {
    let (mut text, mut rest) = (String::new(), template);
    while let Some((before, after)) = rest.split_once('@') {
        let found = values
            .iter()
            .find_map(|(name, value)| Some((*value, after.strip_prefix(name)?.strip_prefix('@')?)));
        let (value, after) = found.unwrap_or(("@", after));
        text.extend([before, value]);
        rest = after;
    }
    text + rest
}

pub(super) fn files(args: &Args, dir: &str, broker_user: &str) -> anyhow::Result<Vec<File>> {
    let Args { site, broker_port, relay_port, .. } = args;
    let broker_host = args.broker_host.clone().unwrap_or(url::Host::Ipv4(std::net::Ipv4Addr::LOCALHOST));
    let broker = format!("{broker_host}:{broker_port}");
    let address = broker_host.to_string().trim_matches(['[', ']']).to_owned();
    let is_local = tagbridge_model::config::is_loopback(&format!("mqtts://{broker}").parse()?);
    let listener = if is_local { format!("{broker_port} {address}") } else { broker_port.to_string() };
    let zone = args.zone.clone().unwrap_or_else(TimeZone::system);
    let server = args.server.url.as_ref().map_or(STARTER_SERVER.to_owned(), |url| args.server.table(url));
    let link = fill_template(include_str!("templates/link.toml"), &[("BROKER", &broker)]);
    let values = [
        ("SITE", site.as_str()),
        ("DIR", dir),
        ("DATA_DIR", &toml::Value::from(args.data_dir(dir)?).to_string()),
        ("SERVER", &server),
        ("LINK", if args.has_link() { &link } else { "" }),
        ("BROKER", &broker),
        ("BROKER_USER", broker_user),
        ("BROKER_LISTENER", &listener),
        ("RELAY_PORT", &relay_port.to_string()),
        ("TIMEZONE", zone.iana_name().unwrap_or("UTC")),
    ];
    let fill = |template| fill_template(template, &values);

    let authority = Authority::new("tagbridge link authority")?;
    let mut hosts = vec![address, "localhost".to_owned(), "127.0.0.1".to_owned()];
    hosts.sort();
    hosts.dedup();
    let for_broker = authority.server("tagbridge broker", &hosts)?;
    let (for_site, for_relay) = (authority.client(site)?, authority.client("relay@tagbridge")?);
    let link_key = Key::generate() + "\n";
    let token = URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>()) + "\n";

    let files = [
        ("tagbridge.toml", ReadableBy::Everyone, fill(include_str!("templates/tagbridge.toml"))),
        ("site.crt", ReadableBy::Everyone, for_site.certificate),
        ("secrets/site.key", ReadableBy::Owner, for_site.key),
        ("secrets/link.key", ReadableBy::Owner, link_key.clone()),
        ("relay.toml", ReadableBy::Everyone, fill(include_str!("templates/relay.toml"))),
        ("relay.crt", ReadableBy::Everyone, for_relay.certificate),
        ("relay-secrets/relay.key", ReadableBy::Owner, for_relay.key),
        (&format!("relay-secrets/{site}.link.key"), ReadableBy::Owner, link_key),
        ("relay-secrets/gateway.token", ReadableBy::Owner, token),
        ("mosquitto.conf", ReadableBy::Everyone, fill(include_str!("templates/mosquitto.conf"))),
        ("broker/mosquitto.acl", ReadableBy::Broker, fill(include_str!("templates/mosquitto.acl"))),
        ("broker/broker.crt", ReadableBy::Broker, for_broker.certificate),
        ("broker/broker.key", ReadableBy::Broker, for_broker.key),
        ("ca.crt", ReadableBy::Everyone, authority.own.certificate),
        ("authority/ca.key", ReadableBy::Owner, authority.own.key),
    ];
    let starter = ("tag-models/plant.toml", ReadableBy::Everyone, fill(include_str!("templates/plant.toml")));
    let optional = [
        args.server.url.is_none().then_some(starter),
        (!args.has_link()).then(|| ("link.toml", ReadableBy::Everyone, link.clone())),
    ];
    let files = files.into_iter().chain(optional.into_iter().flatten());
    Ok(files.map(|(name, readable_by, text)| File { name: name.into(), readable_by, text }).collect())
}
